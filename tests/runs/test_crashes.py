"""Whatever stops a run, it resumes to the model of one that nothing stopped."""

import random
import subprocess
import sys
import time

import pytest

from airfed.lab.output.progress import latest
from airfed.server.storage.run_folder import RunFolder
from helpers import ROOT, TINY, airfed, settings, train

LONG = TINY | {"rounds": 200, "evaluation.every": 1}
"""With a checkpoint after each round, many kills land in the middle of one."""
FORKS = """
import os, sys
import airfed.lab.engines.local
from helpers import airfed
for line in sys.stdin:
    if not (child := os.fork()):
        os._exit(airfed("run", "--resume", "--workers", 1, "--out", sys.argv[1]).code)
    print(child, flush=True)
    sys.stdin.readline()
    os.kill(child, 9)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
"""Starts a run at one line and kills it at the next. Forked, each start skips the imports."""


@pytest.mark.slow
def test_twenty_kills_at_random_moments(tmp_path):
    whole, folder = train(tmp_path / "whole", LONG), RunFolder(tmp_path / "killed")
    with folder.claim(RunFolder(tmp_path / "whole").scenario(), resume=False):
        rng = random.Random(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-c", FORKS, folder.path]
    with subprocess.Popen(command, cwd=ROOT / "tests", **pipes) as forks:

        def ask():
            print(file=forks.stdin)
            return int(forks.stdout.readline())

        for kill in range(20):
            goal, deadline = latest(folder.metrics_file)[0] + 1, time.monotonic() + 120
            ask()
            # Every fourth kill comes while the run is still starting.
            while (
                kill % 4 and latest(folder.metrics_file)[0] < goal and time.monotonic() < deadline
            ):
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.02 if kill % 4 else 0.2))
            assert ask() == -9
    assert folder.load_checkpoint()["run.round"] > 5
    assert train(folder.path, LONG, resume=True)["model_sha256"] == whole["model_sha256"]
    assert len(folder.metrics_file.read_text().splitlines()) == 1 + LONG["rounds"]


@pytest.mark.parametrize("file", ["checkpoint.npz", "model.safetensors", "summary.json"])
def test_a_full_disk(tmp_path, file):
    whole, folder = train(tmp_path, TINY), RunFolder(tmp_path)
    for path in (folder.summary_file, folder.model_file, folder.checkpoint_files[0]):
        path.unlink()
    (draft := tmp_path / f".{file}.part").symlink_to("/dev/full")
    outcome = airfed("run", "quick", *settings(TINY), "--resume", "--out", tmp_path, "--workers", 1)
    assert (outcome.code, "No space left" in outcome.err, "resume" in outcome.err) == (
        1,
        True,
        True,
    )
    draft.unlink(missing_ok=True)
    assert train(tmp_path, TINY, resume=True)["model_sha256"] == whole["model_sha256"]
