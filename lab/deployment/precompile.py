"""Fills numba's cache while the image is built, so that no container starts by compiling."""

from tempfile import TemporaryDirectory

import numpy as np

from airfed.common.tasks.classification.fashion_data import SIDE
from airfed.common.tasks.classification.fashion_network import NumpyCnn, paper_cnn
from airfed.lab.api import run

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        run(
            "quick", {"rounds": 2, "evaluation.baselines": False}, out=folder, workers=1, quiet=True
        )
    NumpyCnn(*paper_cnn()).gradient(np.zeros((1, 1, SIDE, SIDE), np.float32), np.zeros(1, np.uint8))
