"""The estimator for any array, and its parts."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from airfed.common.errors import BadInput
from airfed.common.estimation.learned import low_rank_mixture, sparse_bayes
from airfed.common.estimation.learned.dictionary import BeamGrid, along
from airfed.common.estimation.learned.ensemble import Ensemble
from airfed.common.estimation.model import Batch, Design
from airfed.common.estimation.pilots import PLAIN
from airfed.common.estimation.ports import PortLayout
from airfed.common.files.axis_names import FileLayout
from airfed.common.learning.weights import get_weights, gradient_of, seeded_torch, set_weights
from airfed.common.scenario import load_scenario
from airfed.common.scenario.load import validate_keys
from airfed.common.tasks import build_task
from airfed.common.tasks.estimation.task import EstimationTask
from helpers import airfed, gaussian, nmse_db, train


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ensemble(rx, tx, **design):
    with seeded_torch(np.random.default_rng(0)):
        return Ensemble(Design(rx, tx, "ensemble", **design))


def paths_on(rng, count, *sizes, paths=2):
    """(count, *sizes), with a spatial frequency of its own on every axis."""
    waves = gaussian(rng, count, paths)
    for size in sizes:
        turns = rng.uniform(-np.pi, np.pi, (count, paths, *[1] * (waves.ndim - 1)))
        waves = waves[..., None] * np.exp(1j * turns * np.arange(size))
    return waves.sum(1)


def score(model, channels, rng, snr=100):
    estimates = model.estimate(*model.design.sounding.observe(channels, snr, rng))
    return nmse_db(*(one.reshape(len(one), 1, -1) for one in (estimates, channels)))


def descend(model, loss, steps, step=0.02):
    """As the vote does with one voter."""
    for size in np.geomspace(step, step / 5, steps):
        set_weights(model, get_weights(model) - size * np.sign(gradient_of(loss(), model)))


@pytest.mark.parametrize("layout", [PortLayout((5,)), PortLayout((2, 3), "stacked")])
def test_a_beam_grid_is_a_tight_frame(layout):
    atoms = BeamGrid.of(layout, 2).atoms.numpy()
    assert atoms.conj().T @ atoms == pytest.approx(
        np.eye(layout.ports) * 2 ** len(layout.shape), abs=1e-5
    )


def test_conjugate_gradients_reach_the_wiener_filter(rng, monkeypatch):
    monkeypatch.setattr(sparse_bayes, "SOLVER_STEPS", 60)
    atoms, pilots = (
        [gaussian(rng, *shape) for shape in ((3, 2), (3, 2), (5, 3))],
        gaussian(rng, 1, 2, 2, 3),
    )
    power, whole = rng.random((1, 3, 3, 5)), np.kron(np.kron(*atoms[:2]), atoms[2]).T
    prior = power.ravel() * whole
    expected = prior.conj().T @ np.linalg.solve(prior @ whole.conj().T + np.eye(12), pilots.ravel())
    atoms, power = list(map(torch.tensor, atoms)), torch.tensor(power)
    adjoint = [one.mH for one in atoms]
    matched = along(torch.tensor(pilots), adjoint)
    gains, _ = sparse_bayes._wiener_steps(0 * matched, matched, power, 1 + power, atoms, adjoint)
    assert gains.numpy().ravel() == pytest.approx(expected, abs=1e-4)


def test_the_mixtures_loss_and_estimate_are_those_of_its_gaussians(rng, monkeypatch):
    monkeypatch.setattr(low_rank_mixture, "TEMPERING", 1)
    with seeded_torch(rng):
        mixture = low_rank_mixture.LowRankMixture(4)
    mixture.factors.data *= 5
    factors, floors = (part.detach().numpy() for part in mixture._parts())
    covariances = factors.mT @ factors.conj() + floors[:, None, None] * np.eye(4)
    row = gaussian(rng, 4)
    row *= np.sqrt(2 / np.mean(np.abs(row) ** 2))
    totals, seen = covariances + np.eye(4), torch.tensor(row[None], dtype=torch.complex64)
    real = [np.block([[one.real, -one.imag], [one.imag, one.real]]) / 2 for one in totals]
    odds = np.array([multivariate_normal(cov=one).pdf(np.r_[row.real, row.imag]) for one in real])
    loss = mixture.loss(seen, torch.ones(1, 1)).item()
    assert 4 * loss == pytest.approx(-np.log(odds.sum() * np.pi**4), abs=1e-3)
    means = (covariances @ np.linalg.solve(totals, row[:, None]))[..., 0]
    assert mixture(seen).detach().numpy()[0] == pytest.approx(odds @ means / odds.sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("rx", "tx", "unknowns"),
    [((1,), (4, 16), 4), ((1,), (16, 4), 4), ((2, 2), (4, 8), 2 * (4 + 1))],
)
def test_untrained_on_a_stated_panel_it_leaves_the_noise_of_the_paths_unknowns(
    rng, rx, tx, unknowns
):
    channels = paths_on(rng, 60, *rx, *tx).reshape(60, 1, np.prod(rx), np.prod(tx))
    model = ensemble(*channels.shape[2:], rx_shape=rx, tx_shape=tx)
    assert score(model, channels, rng) < 10 * np.log10(unknowns / channels[0].size / 100) + 1.5


def test_stacked_and_interleaved_polarizations_give_the_same_estimates(rng):
    channels = gaussian(rng, 30, 2, 1) * paths_on(rng, 30, 16, paths=1)[:, None]
    pilots, noise_var = PLAIN.observe(channels, 100, rng)
    stacked = ensemble(1, 32, tx_polarization="stacked").estimate(
        pilots.reshape(30, 1, 1, 32), noise_var
    )
    model = ensemble(1, 32, tx_polarization="interleaved")
    interleaved = model.estimate(pilots.mT.reshape(30, 1, 1, 32), noise_var)
    assert interleaved.reshape(30, 16, 2).mT == pytest.approx(stacked.reshape(30, 2, 16))
    assert nmse_db(stacked.reshape(30, 2, 16), channels) < -29


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 1, 16), (3, 2, 3), (1, 8, 16), (4, 8, 16)])
@pytest.mark.parametrize("snr_db", [10, 30, 60, 130])
def test_untrained_it_is_as_good_as_least_squares_on_white_channels(rng, shape, snr_db):
    model = ensemble(*shape[1:], wideband=shape[0] > 1)
    channels = 1e-8 * gaussian(rng, min(100, 1024 // np.prod(shape)), *shape)
    pilots, noise_var = PLAIN.observe(channels, 10 ** (snr_db / 10), rng)
    lost_db = nmse_db(model.estimate(pilots, noise_var), channels) - nmse_db(pilots, channels)
    assert lost_db < (0.3 if snr_db < 100 else 6)


@pytest.mark.parametrize("labels", [True, False])
def test_it_learns_an_array_of_unknown_geometry(rng, labels):
    """Each channel is one of 6 responses, which have no order."""
    responses, model = gaussian(rng, 6, 16), ensemble(1, 16)
    channels = (gaussian(rng, 600, 1) * responses[np.arange(600) % 6])[:, None, None]
    pilots, noise_var = PLAIN.observe(channels, 10, rng)

    def loss():
        rows = rng.integers(100, 600, size=48)
        if labels:
            return model.loss(Batch(*PLAIN.observe(channels[rows], 3, rng), channels[rows]))
        return model.loss_without_labels(pilots[rows], noise_var[rows], rng)

    before = score(model, channels[:100], rng, snr=3)
    descend(model, loss, 40, step=0.04)
    assert score(model, channels[:100], rng, snr=3) < before - 4


def test_the_dictionary_alone_learns_where_subcarriers_are_empty(rng):
    model, band = ensemble(1, 2, wideband=True), np.arange(16) % 8 < 4
    channels = (paths_on(rng, 300, 16, 2, paths=1) * band[:, None])[:, :, None]
    pilots = torch.tensor(3 * channels + gaussian(rng, *channels.shape), dtype=torch.complex64)

    def loss(rows):
        return (
            (model.dictionary(pilots[rows])[0][-1] - 3 * torch.tensor(channels[rows]))
            .abs()
            .square()
            .mean()
        )

    before = loss(np.arange(50)).item()
    descend(model, lambda: loss(rng.integers(50, 300, size=16)), 40)
    assert loss(np.arange(50)).item() < before / 2
    gains = model.dictionary.delays(model.dictionary.grids(16)[0])[0].abs().detach().numpy()
    assert gains[~band].mean() < gains[band].mean() / 3


def test_a_file_is_learned_with_no_bits_outside_the_uplink_and_its_model_estimates(tmp_path, rng):
    """With the user's own pilots: 12 random mixtures of 16 antennas."""
    channels, matrix = paths_on(rng, 300, 2, 16, paths=1), gaussian(rng, 16, 12)
    np.savez(tmp_path / "h.npz", H=channels[:200])
    np.save(tmp_path / "f.npy", matrix)
    keys = {"data.file": tmp_path / "h.npz", "data.pilot_file": tmp_path / "f.npy", "rounds": 3}
    summary = train(tmp_path / "run", keys | {"evaluation.samples": 5})
    assert summary["buffer_bits"] == 0
    assert summary["nmse_db"] < summary["baselines"]["ls"] - 20
    pilots = channels[200:] @ matrix + 0.1 * gaussian(rng, 100, 2, 12)
    np.savez(tmp_path / "in.npz", pilots=pilots, noise_var=0.01)
    (tmp_path / "f.npy").unlink()
    airfed(
        "estimate", tmp_path / "in.npz", "--model", tmp_path / "run", "--out", tmp_path / "o.npz"
    )
    assert np.median(np.abs(np.load(tmp_path / "o.npz")["channels"] - channels[200:])) < 0.01


def test_a_square_matrix_of_pilots_is_not_applied_twice(tmp_path, rng):
    channels, matrix = paths_on(rng, 40, 2, 8, paths=1), np.linalg.qr(gaussian(rng, 8, 8))[0]
    np.savez(
        tmp_path / "in.npz",
        pilots=channels @ matrix + 0.01 * gaussian(rng, 40, 2, 8),
        noise_var=1e-4,
    )
    np.save(tmp_path / "f.npy", matrix)
    keys = {"data.file": tmp_path / "in.npz", "data.pilot_file": tmp_path / "f.npy", "rounds": 1}
    train(tmp_path / "run", keys | {"data.labels": "none", "evaluation.baselines": False})
    airfed(
        "estimate", tmp_path / "in.npz", "--model", tmp_path / "run", "--out", tmp_path / "o.npz"
    )
    assert np.mean(np.abs(np.load(tmp_path / "o.npz")["channels"] - channels) ** 2) < 1e-4


@pytest.mark.parametrize(
    ("overrides", "name", "gate", "patterns"),
    [
        ({}, "paths", False, False),
        ({"data.array": "irregular"}, "paths", False, True),
        ({"data.generator": "three-clusters"}, "ensemble", False, False),
        ({"data.generator": "three-clusters", "model.name": "paths"}, "paths", True, False),
        ({"data.generator": "three-clusters", "model.gate": True}, "paths", True, False),
    ],
)
def test_a_device_with_its_own_file_builds_the_servers_model(
    tmp_path, overrides, name, gate, patterns
):
    served = load_scenario("quick", overrides)
    keys = served.flat() | EstimationTask.own_file_keys(
        served.flat(), FileLayout(tmp_path / "a.npz")
    )
    designs = [build_task(one).build_model([2, 8]).design for one in (served, validate_keys(keys))]
    assert designs[0] == designs[1]
    assert (designs[0].name, designs[0].gate, designs[0].patterns) == (name, gate, patterns)


@pytest.mark.parametrize(
    ("overrides", "matrix", "cause"),
    [
        ({"data.tx_shape": [4, 4]}, None, "have 8 tx ports"),
        ({"data.tx_shape": [2, 4], "data.tx_polarization": "stacked"}, None, "one polarization"),
        ({"data.tx_shape": [2, 2, 2]}, None, "at most 2"),
        ({"data.tx_shape": [2, 4], "model.gate": True}, None, "as lines"),
        ({"data.tx_shape": [4, 8], "data.file": None}, None, "generators make lines"),
        ({}, np.eye(4), "each of 8 tx"),
        ({}, np.eye(4, 8), r"must be \(tx, pilot\)"),
        ({}, np.ones((8, 4)), "mixture of the others"),
        ({}, 1e-6 * np.eye(8), "Scale it"),
        ({"data.pilots": 4}, np.eye(8), "leave one out"),
    ],
)
def test_a_layout_or_pilots_that_do_not_fit_are_refused(tmp_path, rng, overrides, matrix, cause):
    np.savez(tmp_path / "a.npz", H=gaussian(rng, 40, 2, 8))
    keys = {"data.file": tmp_path / "a.npz"} | overrides
    if matrix is not None:
        np.save(tmp_path / "f.npy", matrix)
        keys["data.pilot_file"] = tmp_path / "f.npy"
    with pytest.raises(BadInput, match=cause):
        build_task(load_scenario("quick", keys)).load(0)
