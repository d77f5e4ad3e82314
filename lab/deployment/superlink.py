"""One life of the server's Flower processes: the SuperLink, its gateway and one run."""

import ipaddress
import socket
import time
from pathlib import Path

from flwr.app import UserConfig

from airfed.common.errors import BadInput
from airfed.common.protocol.flower_private import register_nodes
from airfed.common.transport.kit import Kit, address, write_secret
from airfed.lab.deployment.gateway import gateway
from airfed.lab.engines.flower import (
    SERVER_APP,
    private_home,
    safe_environment,
    superlink,
    write_app,
)
from airfed.lab.engines.supervisor import supervised
from airfed.server.transport.deployment_config import DeploymentConfig


def default_listen(host: str) -> str:
    """Every interface, unless the clients are on this machine."""
    try:
        ip = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return "0.0.0.0"
    return str(ip) if ip.is_loopback else "::" if ip.version == 6 else "0.0.0.0"


def claim_ports(kit: Kit, listen: str) -> socket.socket:
    """The gateway's socket. The stream's port is only tried: the ServerApp binds it."""

    def bind(port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in listen else socket.AF_INET
        try:
            return socket.create_server((listen, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise BadInput(
                f"Cannot listen on {address(listen, port)}: {cause}. Stop what uses the "
                "port, check --listen, or provision again with another --port."
            ) from None

    bind(kit.stream_port).close()
    return bind(kit.port)


def run_on_superlink(
    deployment: DeploymentConfig,
    users: int,
    listener: socket.socket,
    run_config: UserConfig,
    log_file: Path,
    server_app: str = SERVER_APP,
) -> None:
    """Returns when the run has ended, well or badly, or the SuperLink has."""
    kit = Kit.read(deployment.kit, "server")
    with private_home() as home, log_file.open("ab") as log:
        authority, certificate, key = (
            write_secret(home / f"{name}.pem", getattr(kit, name).encode())
            for name in ("authority", "certificate", "key")
        )
        options = ["--enable-supernode-auth", f"--ssl-ca-certfile={authority}"]
        options += [f"--ssl-certfile={certificate}", f"--ssl-keyfile={key}"]
        with superlink(home, options, {"root-certificates": str(authority)}, log) as (
            link,
            supervisor,
        ):
            nodes = register_nodes(link, kit.authority, kit.public_keys[:users])
            handover = home / "deployment.json"
            handover.write_text(deployment.model_copy(update={"nodes": nodes}).model_dump_json())
            app = write_app(home / "app", {**run_config, "deployment": str(handover)}, server_app)
            command = ["flwr", "run", str(app), "airfed", "--stream"]
            with (
                gateway(kit, link, listener, certificate, key),
                supervised(command, safe_environment(home), log) as run,
            ):
                while run.poll() is None and supervisor.poll() is None:
                    time.sleep(0.1)
