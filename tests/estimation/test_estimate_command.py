import numpy as np
import pytest
from scipy.io import loadmat, savemat

from airfed.common.scenario import load_scenario
from airfed.common.tasks import build_task
from helpers import TINY, airfed, gaussian, nmse_db, train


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


@pytest.mark.parametrize(
    ("file", "noise"), [("known.npz", ()), ("unknown.npz", ("--noise-var", "auto"))]
)
def test_a_trained_model_beats_least_squares(tmp_path, quick_run, pilots, file, noise):
    scores = {}
    for name, way in {"model": ("--model", quick_run[0], *noise), "ls": ("--method", "LS")}.items():
        assert (
            airfed("estimate", tmp_path / file, *way, "--out", tmp_path / f"{name}.npz").code == 0
        )
        scores[name] = nmse_db(np.load(tmp_path / f"{name}.npz")["channels"], pilots)
    assert scores["ls"] == pytest.approx(-20, abs=0.2)
    # Untrained, the model gets about -24 dB.
    assert scores["model"] < -26


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "either --model"),
        (["--method", "nompp"], "Did you mean nomp?"),
        (["--method", "ls", "--noise-var", "-20"], "not decibels"),
        (["--method", "ls", "--noise-var", "20dB"], "or auto"),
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


def test_subcarriers_are_estimated_together_with_a_guessed_noise_variance(tmp_path):
    held_out = build_task(load_scenario("quick", {"data.array": "ideal"})).load(1).held_out
    channels = held_out[np.arange(10)[:, None], np.arange(16)[None]]
    pilots = channels + 0.1 * gaussian(np.random.default_rng(0), *channels.shape)
    scores = []
    for name, array in {"together": pilots, "alone": pilots.reshape(-1, 8, 32)}.items():
        np.savez(tmp_path / f"{name}.npz", pilots=array)
        out = tmp_path / f"{name}-out.npz"
        options = ("--method", "nomp", "--noise-var", "auto", "--out", out)
        assert airfed("estimate", tmp_path / f"{name}.npz", *options).code == 0
        scores.append(nmse_db(np.load(out)["channels"].reshape(channels.shape), channels))
    assert scores[0] < scores[1] - 6


def test_a_channel_that_looks_like_noise_needs_its_noise_variance(tmp_path, quick_run):
    np.savez(tmp_path / "in.npz", pilots=gaussian(np.random.default_rng(0), 20, 8, 32))
    options = ("--model", quick_run[0], "--noise-var", "auto", "--out", tmp_path / "o.npz")
    outcome = airfed("estimate", tmp_path / "in.npz", *options)
    assert (outcome.code, "cannot be told" in outcome.err) == (2, True)


@pytest.mark.parametrize("way", ["model", "nomp", "adce"])
def test_the_noise_variance_is_not_guessed_unasked(tmp_path, quick_run, way):
    """A guess would take the diffuse tenth of these channels for noise."""
    rng, out = np.random.default_rng(0), tmp_path / "out.npz"
    rx, tx = (np.exp(1j * rng.uniform(-3, 3, (10, 1)) * np.arange(size)) for size in (8, 32))
    channels = rx[:, :, None] * tx[:, None] + 0.3 * gaussian(rng, 10, 8, 32)
    np.savez(file := tmp_path / "in.npz", pilots=channels + 0.03 * gaussian(rng, 10, 8, 32))
    options = ("--model", quick_run[0]) if way == "model" else ("--method", way)
    refused = airfed("estimate", file, *options, "--out", out)
    assert (refused.code, "--noise-var auto" in refused.err, out.exists()) == (2, True, False)
    assert airfed("estimate", file, *options, "--noise-var", 9e-4, "--out", out).code == 0
    assert np.load(out)["noise_var"] == pytest.approx(9e-4)


@pytest.mark.parametrize("way", ["ls", "mlp"])
def test_what_needs_no_noise_variance_gets_none_and_reports_none(tmp_path, way):
    options, out = ("--method", "ls"), tmp_path / "out.npz"
    if way == "mlp":
        untrained = {"model.name": "mlp", "training.step": 1e-6, "training.final_step": 1e-6}
        train(tmp_path / "run", TINY | untrained)
        options = ("--model", tmp_path / "run")
    np.savez(tmp_path / "in.npz", pilots=gaussian(np.random.default_rng(0), 5, 2, 16))
    done = airfed("estimate", tmp_path / "in.npz", *options, "--out", out)
    assert (done.code, "SNR" in done.out, list(np.load(out))) == (0, False, ["channels"])
    assert np.isfinite(np.load(out)["channels"]).all()


def test_matlabs_order_is_asked_for_and_then_read(tmp_path):
    pilots, out = gaussian(np.random.default_rng(0), 56, 4, 16), tmp_path / "out.mat"
    savemat(file := tmp_path / "in.mat", {"Y": pilots.transpose(1, 2, 0)})
    refused = airfed("estimate", file, "--method", "ls", "--out", out)
    assert (refused.code, "--axes" in refused.err) == (2, True)
    done = airfed("estimate", file, "--method", "ls", "--axes", "rx tx sample", "--out", out)
    assert "56 sample, 4 rx, 16 tx" in done.out
    assert np.array_equal(loadmat(out)["channels"], pilots)
