"""The field's benchmark: three clusters, the Gaussian mixture, and NMSE at one noise level."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import multivariate_normal

from airfed.common.estimation.classical.mixture import GaussianMixture
from airfed.common.estimation.data.clusters import cluster_covariance, draw_clusters
from airfed.common.scenario import load_scenario
from airfed.common.tasks import build_task, initial_model
from helpers import gaussian, nmse_db, train


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("spread", np.radians([2, 35]))
def test_a_clusters_covariance_is_the_integral_over_its_laplacian(spread):
    def mean(lag):
        def wave(off):
            return np.exp(1j * np.pi * lag * np.sin(0.4 + off) - np.sqrt(2) * abs(off) / spread)

        return quad(wave, -np.pi, np.pi, points=[0], limit=500, complex_func=True)[0]

    column = cluster_covariance(16, np.array([0.4]), np.ones(1), spread)[:, 0]
    assert column == pytest.approx([mean(lag) / mean(0) for lag in range(16)], abs=2e-3)


def test_three_clusters_have_unit_power_and_are_narrow_at_the_base_station_only(rng):
    channels = draw_clusters(rng, 300, 32, 32)[:, 0]
    assert np.mean(np.abs(channels) ** 2) == pytest.approx(1, abs=0.05)
    rx, tx = (np.sort((np.abs(np.fft.fft(channels, axis=a)) ** 2).sum(3 - a)) for a in (1, 2))
    assert tx[:, -8:].sum() / tx.sum() > 0.85 > 0.65 > rx[:, -8:].sum() / rx.sum()


def test_the_mixtures_estimate_is_the_conditional_mean(rng):
    roots, through, pilots = gaussian(rng, 2, 4, 4), gaussian(rng, 4, 3), 2 * gaussian(rng, 1, 3)
    shares, covariances = np.array([0.3, 0.7]), roots @ roots.conj().mT
    seen = through.T @ covariances @ through.conj()
    scale = (np.mean(np.abs(pilots) ** 2) - 0.5) / (shares @ np.trace(seen, 0, 1, 2).real / 3)
    totals = scale * seen + 0.5 * np.eye(3)
    real = [np.block([[one.real, -one.imag], [one.imag, one.real]]) / 2 for one in totals]
    odds = shares * [
        multivariate_normal(cov=one).pdf(np.c_[pilots.real, pilots.imag]) for one in real
    ]
    means = scale * covariances @ through.conj() @ np.linalg.solve(totals, pilots.T)
    found = GaussianMixture(shares, covariances).estimate(pilots, np.array([0.5]), through)
    assert found[0] == pytest.approx(odds @ means[..., 0] / odds.sum())


@pytest.mark.parametrize(("noise", "loss_db"), [(0, 1.2), (0.2, 2)])
def test_the_mixture_finds_the_subspaces_of_its_samples(rng, noise, loss_db):
    """Told which plane of 16 dimensions a sample lies in, 2 / 16 of the noise would stay."""
    planes = gaussian(rng, 3, 2, 16)
    channels = gaussian(rng, 1200, 1, 2) @ planes[np.arange(1200) % 3]
    channels /= np.sqrt(np.mean(np.abs(channels) ** 2, 2, keepdims=True))
    samples = channels + noise**0.5 * gaussian(rng, *channels.shape)
    fit = GaussianMixture.fit(samples[:900], np.full(900, noise / (1 + noise)), 8, rng)
    pilots = channels[900:] + 0.1**0.5 * gaussian(rng, 300, 1, 16)
    estimates = fit.estimate(pilots, np.full(300, 0.1), np.eye(16))[:, None]
    assert nmse_db(estimates, channels[900:]) == pytest.approx(-19, abs=loss_db)


def test_on_three_clusters_the_mixture_is_ahead_of_lmmse(tmp_path):
    keys = {"data.generator": "three-clusters", "data.rx": 1, "data.tx": 32, "rounds": 1}
    keys |= {"data.realizations": 300, "evaluation.snr_db": 0}
    baselines = train(tmp_path, keys)["baselines"]
    assert baselines["gmm"] < baselines["lmmse"] - 1


def scores(file, overrides):
    keys = {"data.file": file, "users": 2, "evaluation.baselines": False, "model.gate": False}
    task = build_task(load_scenario("quick", keys | overrides))
    model = initial_model(task, [2, 8], 0)
    return task.report([task.load(user).test(model, model, {}) for user in range(2)])


def test_at_one_noise_level_a_weak_user_has_a_low_snr_and_counts_for_little(tmp_path, rng):
    channels = 1e-6 * gaussian(rng, 2, 500, 2, 8) * np.array([1, 0.1])[:, None, None, None]
    np.savez(tmp_path / "a.npz", H=channels)
    keys = {"data.axes": "user sample rx tx", "data.split": "user", "evaluation.samples": 100}
    total = scores(tmp_path / "a.npz", keys | {"evaluation.nmse": "total"})
    assert total["baselines"]["ls"] == pytest.approx(-20, abs=0.2)
    assert total["nmse_db_by_user"][0] == pytest.approx(-23, abs=0.3)
    assert total["nmse_db_by_user"][1] > -5
    mean = scores(tmp_path / "a.npz", keys)
    assert mean["nmse_db_by_user"] == pytest.approx([-20, -20], abs=0.3)


def test_of_a_large_file_no_more_samples_are_scored_than_were_asked_for(tmp_path, rng):
    np.savez(tmp_path / "a.npz", H=gaussian(rng, 2000, 2, 8))
    assert scores(tmp_path / "a.npz", {"evaluation.samples": 25})["test_channels"] == 50
