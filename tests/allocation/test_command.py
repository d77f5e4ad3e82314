"""`airfed allocate`."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from helpers import ROOT, airfed

SMALL = ("--set", "users=3", "--set", "radio.bands=4", "--set", "radio.elements=5")


def test_options_reach_the_plan():
    cap = ("--set", "allocation.device_power_dbm=50")
    plan = json.loads(airfed("allocate", *SMALL, *cap, "--power-dbm", 90, "--json").out)
    assert set(plan) == {"band", "power_w", "phases", "ber", "objective", "lower_bound"}
    assert (len(plan["band"]), len(plan["phases"])) == (3, 5)
    assert max(plan["power_w"]) == pytest.approx(100)


def test_a_plan_over_the_air_has_its_beam():
    beam = json.loads(airfed("allocate", *SMALL, "--solver", "aircomp-sca", "--json").out)["beam"]
    assert np.linalg.norm([beam["real"], beam["imag"]]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--solver", "thorogh"], "Did you mean thorough?"),
        (["--set", "rounds=3"], "rounds has no effect"),
        (["--set", "radio.power_dbm=3"], "Use --power-dbm."),
        (["--set", "allocation.device_power_dbm=[1, 2]"], "one for each of the 11"),
        (["--set", "allocation.discrete=round"], "allocation.discrete"),
        (["--solver", "paper", "--set", "radio.elements=300"], "up to 256 RIS elements"),
    ],
)
def test_refusals(arguments, message):
    outcome = airfed("allocate", *arguments)
    assert outcome.code == 2
    assert message in outcome.err


def run(script, **variables):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


ALLOCATE = "from airfed.lab.cli import app; app(['allocate', '--json'], standalone_mode=False)"


def test_no_heavy_library_is_imported():
    script = f"{ALLOCATE}; import sys; print({{'torch', 'cvxpy', 'flwr'}} & set(sys.modules))"
    assert run(script).endswith("set()\n")


@pytest.mark.slow
def test_an_install_that_cannot_be_written_compiles_once_and_keeps_its_bits(tmp_path):
    for name in ("client", "common", "lab", "server"):
        shutil.copytree(ROOT / name, tmp_path / "airfed" / name, ignore=lambda *_: ["__pycache__"])
    (tmp_path / "airfed/__init__.py").touch()
    # A file in the folder's place stops even the superuser.
    for package in list((tmp_path / "airfed/server/allocation").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    variables = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    script = f"{ALLOCATE}; from airfed.server.allocation.fast.search import improve; "
    script += "print(len(improve.stats.cache_hits))"
    fresh, cached = (run(script, **variables, NUMBA_CACHE_DIR="") for _ in range(2))
    assert (fresh[-2], cached[-2]) == ("0", "1")
    assert fresh[:-2] == cached[:-2]
    assert list((tmp_path / "cache").rglob("search.improve*"))
