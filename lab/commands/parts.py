"""`airfed parts`."""

from typing import Annotated

import typer

from airfed.lab.output.console import Json, out, print_json


def parts(
    plugins: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY[=MODULE:NAME]]...", help="Only these keys, or these plug-ins."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the parts that each scenario key can name, with their options.

    Example: airfed parts uplink.encoder=examples/own_encoder.py:TopK
    """
    from airfed.lab.parts import describe_parts

    described = describe_parts(dict(one.partition("=")[::2] for one in plugins or []))
    if as_json:
        print_json(described)
        return
    for key, choices in described.items():
        out.print(key, style="bold")
        for name, part in choices.items():
            out.print(f"  {name:<18} {part['summary']}")
            for option, about in part["options"].items():
                out.print(f"    {option} = {about['default']}  {about['description']}".rstrip())
    out.print("Each key also takes module:name. `airfed presets default` shows the other keys.")
