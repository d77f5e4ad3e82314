import csv
import os
import re
import subprocess
from pathlib import Path

import pytest

from helpers import AIRFED, ROOT


@pytest.mark.slow
def test_the_tutorials_commands_lead_to_its_figure(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    # Only the length of training differs from what a reader types.
    script = "".join(blocks).replace("rounds = 100", "rounds = 4")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(AIRFED).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)
    with (tmp_path / "runs/power/plot.csv").open() as file:
        drawn = [(row["curve"], row["x"], row["runs"]) for row in csv.DictReader(file)]
    assert drawn == [(curve, x, "3") for curve in ("fast", "no-ris") for x in ("0", "20")]
    assert (tmp_path / "runs/power/plot.pdf").read_bytes().startswith(b"%PDF")
    assert "averaged" in (tmp_path / "runs/comparison.html").read_text()
