"""Each format version has a run folder in `stored/`. Its files are never made again.

A folder is a finished run whose newest checkpoint was taken away, so that it can be resumed.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from airfed.server.run_folder import FORMAT, RunFolder
from helpers import airfed, gaussian, nmse_db


@pytest.fixture(params=range(1, FORMAT + 1))
def folder(request, tmp_path):
    stored = Path(__file__).with_name("stored") / f"format-{request.param}"
    return RunFolder(shutil.copytree(stored, tmp_path / "run"))


def test_it_reports(folder, tmp_path):
    assert airfed("report", folder.path, "--out", tmp_path / "page.html").code == 0
    assert f"{folder.summary()['nmse_db']:.2f}" in (tmp_path / "page.html").read_text()


def test_its_model_estimates(folder, tmp_path):
    rng = np.random.default_rng(0)
    channels = gaussian(rng, 20, 2, 1) * np.exp(1j * rng.uniform(-3, 3, (20, 1, 1)) * np.arange(16))
    pilots = channels + 0.3 * gaussian(rng, *channels.shape)
    np.savez(tmp_path / "in.npz", pilots=pilots, noise_var=0.09)
    airfed("estimate", tmp_path / "in.npz", "--model", folder.path, "--out", tmp_path / "out.npz")
    estimates = np.load(tmp_path / "out.npz")["channels"]
    assert nmse_db(estimates, channels) < nmse_db(pilots, channels) - 2


def test_it_resumes_to_its_result(folder):
    then, first_rows = folder.summary(), folder.metrics_file.read_text().splitlines()[:5]
    model = load_file(folder.model_file)
    folder.summary_file.unlink()
    now = json.loads(airfed("run", "--resume", "--out", folder.path, "--workers", 1, "--json").out)
    # The rows hold the times of the stored run, so its rounds were not made again.
    assert folder.metrics_file.read_text().splitlines()[:5] == first_rows
    assert (now["rounds"], now["downlink_bits"]) == (then["rounds"], then["downlink_bits"])
    # On another type of CPU, a few votes may fall the other way.
    resumed = load_file(folder.model_file)
    same = [np.isclose(resumed[name], part, 0, 1e-6).ravel() for name, part in model.items()]
    assert np.concatenate(same).mean() > 0.95
