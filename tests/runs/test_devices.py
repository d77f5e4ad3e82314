"""`device`, on a stand-in for a GPU: a PyTorch backend that keeps its tensors apart as one does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import airfed, gaussian


@pytest.fixture
def _no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.mark.usefixtures("_no_gpu")
def test_without_a_gpu_cuda_is_refused_before_anything_is_written(tmp_path, quick_run):
    np.savez(pilots := tmp_path / "in.npz", pilots=gaussian(np.random.default_rng(0), 2, 8, 32))
    for arguments in (
        ["run", "quick", "--set", "device=CUDA", "--workers", 1],
        ["estimate", pilots, "--model", quick_run[0], "--device", "cuda"],
    ):
        outcome = airfed(*arguments, "--out", tmp_path / "out.npz")
        assert (outcome.code, "device is cuda, but PyTorch" in outcome.err) == (2, True)
    assert list(tmp_path.iterdir()) == [pilots]


def test_every_model_trains_and_estimates_on_another_device_as_on_the_cpu(tmp_path, fashion_dir):
    # A backend cannot be unregistered, so it gets a process of its own.
    script = Path(__file__).parents[1] / "other_device.py"
    subprocess.run([sys.executable, script, tmp_path, fashion_dir], check=True)
