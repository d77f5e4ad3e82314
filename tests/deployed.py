"""What the tests of deployments share."""

import csv
import time

from helpers import TINY

ENDLESS_S = 240
LONG = TINY | {"rounds": 3000, "evaluation.every": 50, "uplink.channel": "ideal"}
"""Cheap rounds, and enough of them for a fault to fall among them."""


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
