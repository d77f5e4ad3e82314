import subprocess

import numpy as np
import pytest

from helpers import AIRFED, airfed


def test_an_unknown_model_is_refused_before_sionna_loads(tmp_path):
    outcome = airfed("channels", "uma", "--out", tmp_path / "out.npz")
    assert (outcome.code, "Did you mean umi?" in outcome.err) == (2, True)


@pytest.mark.slow
def test_cdl_d_has_its_line_of_sight_at_broadside_of_the_base_station(tmp_path):
    """TR 38.901, Table 7.7.1-4: the first cluster leaves at 0 degrees, with most of the power."""
    pytest.importorskip("sionna")
    out = tmp_path / "cdl.npz"
    # In a process of its own, because Sionna seeds PyTorch's global generator.
    options = ["--samples", "20", "--rx", "2", "--tx", "16", "--subcarriers", "3", "--out", out]
    subprocess.run([AIRFED, "channels", "cdl-d", *options], check=True)
    channels = np.load(out)["channels"]
    beams = np.sum(np.abs(np.fft.fft(channels)) ** 2, (0, 1, 2))
    assert channels.shape == (20, 3, 2, 16)
    assert beams[0] > 0.8 * beams.sum()
