"""The base station of a deployment, from its kit to a finished run folder."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from airfed.common.errors import BadInput
from airfed.common.scenario import Scenario, load_scenario
from airfed.common.transport.kit import Kit
from airfed.lab.checks import check_keys, check_parts
from airfed.lab.deployment.credentials import private_key
from airfed.lab.deployment.superlink import claim_ports, default_listen, run_on_superlink
from airfed.lab.output.console import err
from airfed.lab.output.progress import POLL_S, follow
from airfed.lab.running import outcome, run_config
from airfed.server.storage.run_folder import RUNS, RunFolder
from airfed.server.transport.deployment_config import DeploymentConfig, Transport

EVENTS = "deployment.log"
MOST_RESTARTS = 3
RESUMABLE = {None, "failed", "interrupted", "refused"}


def serve(
    kit_file: Path,
    source: str,
    overrides: Mapping[str, Any],
    out: Path | None = None,
    *,
    transport: Transport = "stream",
    listen: str | None = None,
) -> tuple[RunFolder, dict[str, Any]]:
    """Train, or go on with the scenario's unfinished run. Returns the folder and the summary."""
    scenario = load_scenario(source, overrides)
    kit, users = Kit.read(kit_file, "server"), scenario.user_count
    private_key(kit, kit_file)
    if users > len(kit.public_keys):
        raise BadInput(
            f"users is {users}, but {kit_file} was made for {len(kit.public_keys)}. "
            f"Lower users, or provision again with --users {users}."
        )
    check_parts(scenario)
    listen = listen or default_listen(kit.host)
    with claim_ports(kit, listen) as listener:
        found = RunFolder(out) if out else unfinished(scenario)
        resume = found is not None and found.scenario_file.exists()
        for note in check_keys(scenario, source, overrides, resume=resume):
            err.print(note)
        folder = found or RunFolder.fresh(Path(source).stem)
        events = folder.path.resolve() / EVENTS
        deployment = DeploymentConfig(
            kit=kit_file.resolve(), listen=listen, transport=transport, events=events
        )
        with run_config(scenario, folder, resume) as config:
            if config is None:
                return folder, outcome(folder)
            err.print(
                f"{'Resuming' if resume else 'Writing to'} {folder.path}. Serving {users} users at "
                f"{kit.host}, ports {kit.port} and {kit.stream_port}."
            )
            _stay_for_the_result(folder)
            with _relay(events), follow(folder.metrics_file, scenario.rounds, err):
                for restarts in range(MOST_RESTARTS + 1):
                    if restarts:
                        err.print(
                            f"Flower's processes died. Restart {restarts} of {MOST_RESTARTS}."
                        )
                    run_on_superlink(
                        deployment, users, listener, config, folder.path / "flower.log"
                    )
                    if folder.summary():
                        break
    return folder, outcome(folder)


def unfinished(scenario: Scenario, parent: Path = RUNS) -> RunFolder | None:
    """The latest deployed run of this very scenario that can go on."""
    logs = sorted(parent.glob(f"*/{EVENTS}"), key=lambda log: log.stat().st_mtime, reverse=True)
    for folder in (RunFolder(log.parent) for log in logs):
        with suppress(BadInput):
            if (folder.summary() or {}).get("status") in RESUMABLE:
                with folder.claim(scenario, resume=True):
                    return folder
    return None


def _stay_for_the_result(folder: RunFolder) -> None:
    """Compose stops the server as soon as a client has left, which must not change its code."""

    def stop(*_: object) -> None:
        if not folder.summary_file.exists():
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, stop)


@contextmanager
def _relay(events: Path) -> Iterator[None]:
    """Print what the ServerApp adds to the file."""
    done = threading.Event()
    events.touch()
    with events.open(encoding="utf-8", errors="replace") as file:
        file.read()

        def relay() -> None:
            ending = False
            while not ending:
                ending = done.wait(POLL_S)
                for line in file.read().splitlines():
                    err.print(line)

        (thread := threading.Thread(target=relay, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
