"""`airfed provision`."""

from pathlib import Path
from typing import Annotated

import typer

from airfed.lab.output.console import out


def provision(
    host: Annotated[
        str, typer.Option(help="The name or IP address by which clients reach the server.")
    ],
    users: Annotated[int, typer.Option(min=1, max=1000, help="How many kits for clients.")] = 8,
    port: Annotated[
        int, typer.Option(min=1, max=65534, help="The server uses this port and the next.")
    ] = 9092,
    folder: Annotated[Path, typer.Option("--out", help="Where the kits go.")] = Path("kits"),
) -> None:
    """Make the credentials of a deployment: one kit for the server, and one for each client.

    Example: airfed provision --host base.example.org --users 8
    """
    from airfed.lab.deployment.credentials import SERVER_KIT, make_kits, user_kit

    make_kits(folder, host, users, port)
    out.print(
        f"Made {SERVER_KIT} and {user_kit(0)} to {user_kit(users - 1)} in {folder}. "
        "Each holds a private key: give every machine only its own.",
        f"On {host}, with ports {port} and {port + 1} open:  airfed server {SERVER_KIT}",
        f"On each device:  airfed client {user_kit(0)}",
        sep="\n",
    )
