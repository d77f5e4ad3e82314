"""One life of a device's Flower processes. Run as a program, it is their ClientApp process."""

import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from airfed.client.deployment.device_config import DeviceConfig
from airfed.common.protocol.flower_private import deactivate_node, run_installed_client_app
from airfed.common.transport.kit import Kit, write_secret
from airfed.lab.deployment.credentials import private_key
from airfed.lab.engines.flower import free_port, private_home, safe_environment
from airfed.lab.engines.supervisor import supervised


@contextmanager
def supernode(
    site: DeviceConfig, node: int, client_app: str, log_file: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """The supervisor of a new SuperNode. Raises httpx.TransportError if the Fleet port is shut."""
    kit = Kit.read(site.kit, "client")
    key = private_key(kit, site.kit)
    # The SuperLink objects if the node is signed off already.
    with suppress(httpx.HTTPStatusError):
        deactivate_node(kit.fleet_address, kit.authority, key, node)
    with private_home() as home, log_file.open("wb") as log:
        openssh = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        site_file = write_secret(home / "site.json", site.model_dump_json().encode())
        command = [
            "flower-supernode",
            f"--superlink={kit.fleet_address}",
            f"--root-certificates={write_secret(home / 'ca.pem', kit.authority.encode())}",
            f"--auth-supernode-private-key={write_secret(home / 'key', openssh)}",
            f"--node-config=partition-id={kit.user} site='{site_file}'",
            "--max-wait-time=60",
            "--host=127.0.0.1",
            f"--port={free_port()}",
        ]
        environment = safe_environment(home)
        environment["PATH"] = str(_programs(home / "bin", client_app, environment["PATH"]))
        with supervised(command, environment, log) as supervisor:
            yield supervisor


def _programs(folder: Path, client_app: str, path: str) -> Path:
    """All that the SuperNode can start.

    Flower's own programs run whatever code the server puts in its bundle. Here the only one for
    an app runs what is installed on this machine.
    """
    folder.mkdir()
    for name in ("flower-supernode", "flower-superexec"):
        (folder / name).symlink_to(Path(sysconfig.get_path("scripts"), name))
    command = shlex.join([sys.executable, "-P", "-m", __name__, client_app])
    (script := folder / "flwr-clientapp").write_text(
        f'#!/bin/sh\nexport PATH={shlex.quote(path)}\nexec {command} "$@"\n'
    )
    script.chmod(0o700)
    return folder


if __name__ == "__main__":
    run_installed_client_app(sys.argv.pop(1))
