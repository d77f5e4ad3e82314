import numpy as np
import pytest
from scipy.io import savemat

from airfed.common.errors import BadInput
from airfed.common.files.downlink import ChannelFile
from airfed.common.scenario.sections.estimation import Data
from helpers import airfed, gaussian


def waves(rng, size, *shape, spread=np.pi):
    return np.exp(1j * rng.uniform(-spread, spread, (*shape, 1)) * np.arange(size))


def paths(rng, rx=4, tx=16, samples=150, count=3, spreads=(np.pi, np.pi)):
    """(sample, rx, tx)."""
    arrival = waves(rng, rx, samples, count, spread=spreads[0])
    departure = waves(rng, tx, samples, count, spread=spreads[1])
    return (gaussian(rng, samples, count, 1) * arrival).mT @ departure


def subcarriers(rng):
    return (waves(rng, 300, 6, spread=0.05).T @ gaussian(rng, 6, 64)).reshape(300, 2, 32)


def packets(rng):
    """Time steps, each with the random phase that a receiver's oscillator gives it."""
    return subcarriers(rng) * np.exp(2j * np.pi * rng.random((300, 1, 1)))


def read(folder, name, channels):
    if name.endswith(".mat"):
        savemat(folder / name, {"H": np.moveaxis(channels, 0, -1)})
    else:
        np.save(folder / name, channels)
    return ChannelFile.read(Data(file=folder / name).layout)


@pytest.mark.parametrize("name", ["a.mat", "a.npy"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (subcarriers, "neighbouring samples"),
        (packets, "neighbouring samples"),
        (lambda rng: paths(rng, 1, 256, 32).reshape(4, 8, 256).T.mT, "neighbouring samples"),
        (lambda rng: paths(rng, 1, 16, 1200).reshape(150, 8, 16), "rx antennas would be unrelated"),
        (lambda rng: paths(rng, 1, 8, 2400).reshape(150, 16, 8).mT, "tx antennas would be unrel"),
        (lambda rng: paths(rng, 8, 32, spreads=(np.pi, 0.1)), "as slowly as subcarriers"),
    ],
)
def test_axes_that_the_data_speak_against_are_asked_for(tmp_path, name, make, cause):
    channels = 1e-8 * make(np.random.default_rng(0))
    with pytest.raises(BadInput, match=f"ambiguous.*{cause}.*data.axes"):
        read(tmp_path, name, channels)
    assert "speak against" in airfed("inspect", tmp_path / name).out


@pytest.mark.parametrize("name", ["a.mat", "a.npy"])
@pytest.mark.parametrize(
    "make",
    [
        paths,
        lambda rng: paths(rng, samples=256),
        lambda rng: paths(rng, rx=1),
        lambda rng: paths(rng, rx=2, tx=32),
        lambda rng: paths(rng, 8, 32, count=12, spreads=(np.pi, 0.6)),
        lambda rng: paths(rng) * gaussian(rng, 4, 1) * gaussian(rng, 16),
        lambda rng: 3 * paths(rng, samples=1) + paths(rng),
        lambda rng: 15 * np.exp(6j * rng.random((150, 1, 1))) + paths(rng),
        lambda rng: gaussian(rng, 100, 2, 8),
    ],
)
def test_independent_samples_of_arrays_open_unaided(tmp_path, name, make):
    channels = 1e-8 * make(np.random.default_rng(0))
    assert read(tmp_path, name, channels).shape == (len(channels), 1, *channels.shape[1:])


def test_the_factory_opens_unaided(data_dir):
    layout = Data(file=data_dir / "factory-60ghz/downlink-16x64.mat").layout
    assert ChannelFile.read(layout).shape == (200, 1, 16, 64)


@pytest.mark.parametrize("count", [1, 3])
def test_the_file_of_airfed_channels_states_its_axes(tmp_path, monkeypatch, count):
    def draw(model, shape, seed):
        return gaussian(np.random.default_rng(0), *shape)

    monkeypatch.setattr("airfed.lab.data.standard_channels._draw", draw)
    options = ("--samples", 8, "--subcarriers", count, "--out", tmp_path / "a.npz")
    assert airfed("channels", "cdl-d", *options).code == 0
    assert ChannelFile.read(Data(file=tmp_path / "a.npz").layout).shape == (8, count, 8, 32)
