"""What the tests of deployments share."""

import csv
import os
import subprocess
import time

import psutil
import tomli_w

from airfed.common.scenario import load_scenario
from helpers import AIRFED, TINY, train

ENDLESS_S = 150
PACED = """
import time
from pathlib import Path

from airfed.common.link.channels import Channel


class Paced(Channel):
    def transmit(self, signal, state, rng):
        time.sleep(0.25 * Path(__file__).with_name("hold").exists())
        return signal
"""


class Files:
    """A folder with a scenario whose plug-in slows the rounds, so that faults fall among them."""

    def __init__(self, path, users):
        self.path, self.scenario = path, path / "paced.toml"
        path.mkdir()
        (path / "paced.py").write_text(PACED)
        self._keys = TINY | {"users": users, "rounds": 800, "evaluation.every": 10}
        self._keys["uplink.channel"] = "ideal"
        keys = load_scenario("quick", self._keys).model_dump(mode="json", exclude_none=True)
        keys["uplink"]["channel"] = "paced:Paced"
        self.scenario.write_text(tomli_w.dumps(keys))
        (path / "hold").touch()

    def hurry(self):
        (self.path / "hold").unlink()

    def local_model(self, folder):
        return train(folder, self._keys)["model_sha256"]


class Commands:
    """Starts airfed commands in `folder`, and can find all that they have started."""

    def __init__(self, folder):
        self.folder, self._started = folder, []

    def start(self, *arguments, under=()):
        log = self.folder / f"{len(self._started)}-{arguments[0]}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*under, "env", "--default-signal=INT", AIRFED, *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | {"AIRFED_TEST_MARK": str(self.folder)},
                stdout=file,
                stderr=file,
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def survivors(self):
        def ours(process):
            return (process.info["environ"] or {}).get("AIRFED_TEST_MARK") == str(self.folder)

        return list(filter(ours, psutil.process_iter(["environ"])))

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            print(process.args, process.output(), sep="\n")


def only_run(runs):
    """The one run folder, once it is there."""
    (folder,) = until(lambda: list(runs.glob("*")), 60)
    return folder


def until(condition, timeout_s=ENDLESS_S, pause_s=0.01):
    """The condition's first true value. The limit only ends a test that would hang."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(pause_s)
    return value


def last_row(folder):
    """Of the metrics of a run that may be going on; all zero before its first round."""
    path = folder / "metrics.csv"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    if len(lines) < 2:
        return {"round": 0, "senders": 0}
    row = next(csv.DictReader([lines[0], lines[-1]]))
    return {name: int(row[name]) for name in ("round", "senders")}


def await_senders(folder, count, after=0):
    """Returns the first round seen, later than `after`, in which that many users were heard."""

    def seen():
        row = last_row(folder)
        return row["senders"] == count and row["round"] > after and row["round"]

    return until(seen, pause_s=0.1)
