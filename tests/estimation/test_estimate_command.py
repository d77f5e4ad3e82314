import numpy as np
import pytest
from scipy.io import loadmat, savemat

from airfed.common.scenario import load_scenario
from airfed.common.tasks import build_task
from helpers import airfed, gaussian, nmse_db


@pytest.fixture
def pilots(tmp_path):
    """A file of pilots at 20 dB from the quick preset's array, and the true channels."""
    held_out = build_task(load_scenario("quick")).load(1).held_out
    channels = 1e-5 * held_out[np.arange(25), np.zeros(25, int)]
    noise_var = np.mean(np.abs(channels) ** 2, (1, 2)) / 100
    noise = np.sqrt(noise_var)[:, None, None] * gaussian(np.random.default_rng(0), *channels.shape)
    np.savez(tmp_path / "known.npz", pilots=channels + noise, noise_var=noise_var)
    np.savez(tmp_path / "unknown.npz", pilots=channels + noise)
    return channels


@pytest.mark.parametrize("file", ["known.npz", "unknown.npz"])
def test_a_trained_model_beats_least_squares(tmp_path, quick_run, pilots, file):
    scores = {}
    for name, way in {"model": ("--model", quick_run[0]), "ls": ("--method", "LS")}.items():
        assert (
            airfed("estimate", tmp_path / file, *way, "--out", tmp_path / f"{name}.npz").code == 0
        )
        scores[name] = nmse_db(np.load(tmp_path / f"{name}.npz")["channels"], pilots)
    assert scores["ls"] == pytest.approx(-20, abs=0.2)
    assert scores["model"] < -24


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "either --model"),
        (["--method", "nompp"], "Did you mean nomp?"),
        (["--method", "ls", "--noise-var", "-20"], "not decibels"),
        (["--model", "nowhere"], "not the model of a finished"),
    ],
)
def test_bad_options_write_nothing(tmp_path, pilots, options, cause):
    outcome = airfed("estimate", tmp_path / "known.npz", *options, "--out", tmp_path / "out.npz")
    assert (outcome.code, cause in outcome.err) == (2, True)
    assert not (tmp_path / "out.npz").exists()


def test_the_input_is_not_overwritten(tmp_path, pilots):
    file = tmp_path / "known.npz"
    assert airfed("estimate", file, "--method", "ls", "--out", file).code == 2
    assert "pilots" in np.load(file)


def test_subcarriers_are_estimated_together_with_no_noise_variance(tmp_path):
    held_out = build_task(load_scenario("quick", {"data.array": "ideal"})).load(1).held_out
    channels = held_out[np.arange(10)[:, None], np.arange(16)[None]]
    pilots = channels + 0.1 * gaussian(np.random.default_rng(0), *channels.shape)
    scores = []
    for name, array in {"together": pilots, "alone": pilots.reshape(-1, 8, 32)}.items():
        np.savez(tmp_path / f"{name}.npz", pilots=array)
        out = tmp_path / f"{name}-out.npz"
        assert (
            airfed("estimate", tmp_path / f"{name}.npz", "--method", "nomp", "--out", out).code == 0
        )
        scores.append(nmse_db(np.load(out)["channels"].reshape(channels.shape), channels))
    assert scores[0] < scores[1] - 6


def test_a_channel_that_looks_like_noise_needs_its_noise_variance(tmp_path, quick_run):
    np.savez(tmp_path / "in.npz", pilots=gaussian(np.random.default_rng(0), 20, 8, 32))
    outcome = airfed(
        "estimate", tmp_path / "in.npz", "--model", quick_run[0], "--out", tmp_path / "o.npz"
    )
    assert (outcome.code, "--noise-var" in outcome.err) == (2, True)


def test_matlabs_order_is_asked_for_and_then_read(tmp_path):
    pilots, out = gaussian(np.random.default_rng(0), 56, 4, 16), tmp_path / "out.mat"
    savemat(file := tmp_path / "in.mat", {"Y": pilots.transpose(1, 2, 0)})
    refused = airfed("estimate", file, "--method", "ls", "--out", out)
    assert (refused.code, "--axes" in refused.err) == (2, True)
    done = airfed("estimate", file, "--method", "ls", "--axes", "rx tx sample", "--out", out)
    assert "56 sample, 4 rx, 16 tx" in done.out
    assert np.array_equal(loadmat(out)["channels"], pilots)
