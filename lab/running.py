"""Running a scenario on one of this machine's engines."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from airfed.common.errors import BadInput, Diverged, RunFailed
from airfed.common.scenario import Scenario
from airfed.common.scenario.render import render
from airfed.lab.engines.processes import usable_cores, worker_processes
from airfed.server.run_folder import RunFolder

Engine = Literal["local", "flower"]
FAILURES = {"refused": BadInput, "diverged": Diverged, "failed": RunFailed}


def check(scenario: Scenario) -> str:
    """Refuse a scenario that cannot run, before anything starts. Returns how its data are read."""
    from airfed.server.training import Training

    return Training(scenario).task.load(0).describe().origin


def execute(
    scenario: Scenario,
    folder: RunFolder,
    *,
    engine: Engine = "local",
    resume: bool = False,
    workers: int | None = None,
) -> dict[str, Any]:
    """Train, or go on training, and return the summary. A finished run is left as it is."""
    with folder.claim(scenario, resume=resume):
        if not folder.finished:
            folder.summary_file.unlink(missing_ok=True)
    if not folder.finished:
        with TemporaryDirectory() as name:
            # A resumed run may wait longer than its folder's scenario says.
            (source := Path(name, "scenario.toml")).write_text(render(scenario), encoding="utf-8")
            config = {"scenario": str(source), "out": str(folder.path.resolve()), "resume": True}
            _launch(engine, config, scenario.user_count, workers, folder)
    return outcome(folder)


def outcome(folder: RunFolder) -> dict[str, Any]:
    """The summary of a completed run; for any other, the error that ended it."""
    summary = folder.summary()
    if summary is None:
        raise RunFailed(f"The server ended without a result. See the log in {folder.path}.")
    if summary["status"] in FAILURES:
        raise FAILURES[summary["status"]](summary["error"])
    return summary


def _launch(
    engine: Engine, config: dict[str, Any], users: int, workers: int | None, folder: RunFolder
) -> None:
    workers = min(workers or usable_cores(), users)
    if engine == "flower":
        from airfed.lab.engines.flower import run_flower

        run_flower(config, users, workers, folder.path / "flower.log")
        return
    with worker_processes(workers - 1) as connections:
        from airfed.lab.engines.local import run_local

        run_local(config, users, connections)
