"""airfed's estimator beyond one subcarrier of a few paths."""

from dataclasses import replace

import numpy as np
import pytest

from airfed.common.estimation.classical.lmmse import unit_energy
from airfed.common.estimation.classical.nomp import nomp
from airfed.common.estimation.data.generator import GeometricChannels, sector_of
from airfed.common.estimation.learned.covariance import Covariance, prior_sums
from airfed.common.estimation.learned.path_network import PathNetwork
from airfed.common.estimation.model import Design
from airfed.common.estimation.noise import noise_is_identifiable
from airfed.common.estimation.pilots import PLAIN, error_ratios
from airfed.common.radio.antennas import IrregularArray, LinearArray
from airfed.common.scenario import load_scenario
from airfed.common.tasks import build_task
from helpers import airfed, gaussian, nmse_db, train


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scores(rng, overrides, count=20, snr=100):
    """The NMSE of the untrained model and of NOMP, with ideal arrays and paths from anywhere."""
    sizes = {"users": 1, "data.rx": 16, "data.tx": 32, "data.paths": 3}
    task = build_task(load_scenario("ideal-array", sizes | overrides))
    device = task.load(0)
    channels = device.held_out[np.arange(count)[:, None], np.arange(device.own.span)[None]]
    seen, model = (
        device.own.sounding.observe(channels, snr, rng),
        task.build_model(channels.shape[2:]),
    )
    estimates = model.estimate(*seen), nomp(*seen, sounding=device.own.sounding)
    return [10 * np.log10(error_ratios(one, channels).mean()) for one in estimates]


@pytest.mark.parametrize(
    ("overrides", "unknowns", "entries"),
    [
        ({}, 6, 512),
        ({"data.rx": 1}, 4.5, 32),
        ({"data.pilots": 12}, 6, 16 * 12),
        ({"data.wideband": True}, 3 * (1 + 4), 16 * 512),
    ],
)
def test_the_error_is_near_one_noise_variance_an_unknown(rng, overrides, unknowns, entries):
    expected = 10 * np.log10(unknowns / entries / 100)
    assert scores(rng, overrides, count=60) == pytest.approx([expected + 0.5] * 2, abs=1.5)


def test_single_precision_in_the_search_does_not_limit_the_estimate(rng):
    assert scores(rng, {}, snr=1e6)[0] < -60 + 10 * np.log10(6 / 512) + 3


@pytest.mark.parametrize(
    "pilots", [{"data.ris": "dft"}, {"data.ris": "on-off", "data.leakage": 0.05, "data.pilots": 20}]
)
def test_the_product_form_of_a_cascade_beats_a_plain_pursuit(rng, pilots):
    ours, plain = scores(rng, pilots | {"data.rx": 32, "data.paths": 4}, count=12)
    assert ours < plain - 1.5


@pytest.mark.parametrize("design", [{}, {"gate": True}, {"ris": "on-off"}, {"pilots": 4}])
def test_pilots_of_pure_noise_give_next_to_nothing(rng, design):
    noise = gaussian(rng, 10, 1, 8, design.get("pilots", 16))
    estimates = PathNetwork(Design(8, 16, **design)).estimate(noise, np.ones(10))
    assert np.mean(np.abs(estimates) ** 2) < 0.1


def test_leaving_a_sample_out_equals_never_having_pooled_it(rng):
    channels = gaussian(rng, 40, 2, 6) * np.geomspace(1, 0.01, 6)
    pilots = 30 * channels[:1] + gaussian(rng, 1, 2, 6)
    with_it, without = Covariance(2, 6, full=True), Covariance(2, 6, full=True)
    with_it.learn(prior_sums(channels, 1))
    without.learn(prior_sums(channels[1:], 1))
    expected = without.unstructured(pilots)
    assert nmse_db(with_it.unstructured(pilots, unit_energy(channels[:1])), expected) < -70
    assert nmse_db(with_it.unstructured(pilots), expected) > -60


def test_on_gaussian_channels_training_reaches_the_wiener_filter(tmp_path, rng):
    levels = np.geomspace(1, 1e-4, 32)
    levels /= levels.mean()
    modes = np.linalg.qr(gaussian(rng, 32, 32))[0]
    channels = 1e-6 * ((gaussian(rng, 1500, 32) * np.sqrt(levels)) @ modes).reshape(-1, 2, 16)
    np.savez(tmp_path / "rich.npz", H=channels[:1200])
    overrides = {"data.file": tmp_path / "rich.npz", "users": 2, "rounds": 120, "training.batch": 2}
    overrides |= {"model.gate": True}
    summary = train(tmp_path / "run", overrides | {"evaluation.baselines": False}, "ideal-array")
    wiener_db = 10 * np.log10(np.mean(levels / (1 + 100 * levels)))
    assert summary["nmse_db"] == pytest.approx(wiener_db, abs=0.4)

    # The learned covariance tells the noise where the pilots alone cannot.
    np.savez(tmp_path / "pilots.npz", pilots=PLAIN.observe(channels[1200:], 100, rng)[0])
    out = tmp_path / "out.npz"
    options = ("--model", tmp_path / "run", "--noise-var", "auto", "--out", out)
    assert airfed("estimate", tmp_path / "pilots.npz", *options).code == 0
    assert nmse_db(np.load(out)["channels"], channels[1200:]) < -19.5


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 1, 16), (3, 2, 3), (1, 8, 16), (4, 8, 16)])
@pytest.mark.parametrize("gate", [False, True])
def test_pilots_with_no_noise_come_back_as_they_are(rng, shape, gate):
    model = PathNetwork(Design(*shape[1:], gate=gate, full_covariance=gate))
    one_path = np.ones((1, *shape), complex)
    for channels in (one_path, one_path + 1e-3 * gaussian(rng, 4, *shape)):
        estimates = model.estimate(channels, np.full(len(channels), 1e-14))
        assert np.abs(estimates - channels).max() < (0.1 if gate and shape[2] < 4 else 1e-4)


def small_channels(rng, rx, paths, array):
    drawn = GeometricChannels.draw(
        rng,
        LinearArray.ideal(rx),
        array,
        realizations=150,
        subcarriers=1,
        paths=paths,
        sector=sector_of(0, 1),
    )
    return drawn[np.arange(150)[:, None], np.zeros((150, 1), int)]


@pytest.mark.parametrize(("rx", "paths"), [(1, 5), (1, 20), (2, 5), (4, 30)])
@pytest.mark.parametrize("snr_db", [10, 20, 30])
def test_the_guard_holds_on_small_arrays_that_the_model_does_not_fit(rx, paths, snr_db):
    rng = np.random.default_rng(0)
    channels = small_channels(rng, rx, paths, LinearArray.imperfect(16, rng))
    pilots, noise_var = PLAIN.observe(channels, 10 ** (snr_db / 10), rng)
    estimates = PathNetwork(Design(rx, 16)).estimate(pilots, noise_var)
    assert nmse_db(estimates, channels) < nmse_db(pilots, channels) + 0.4


@pytest.mark.parametrize(("rx", "paths"), [(1, 3), (4, 5)])
def test_a_small_array_beats_least_squares_with_no_noise_variance(rx, paths):
    rng = np.random.default_rng(0)
    channels = small_channels(rng, rx, paths, LinearArray.ideal(16))
    pilots, model = PLAIN.observe(channels, 100, rng)[0], PathNetwork(Design(rx, 16))
    assert noise_is_identifiable(pilots, model.noise_var(pilots))
    assert nmse_db(model.estimate(pilots), channels) < -23


def test_a_small_array_with_many_paths_does_not_tell_its_noise():
    rng = np.random.default_rng(0)
    pilots = PLAIN.observe(small_channels(rng, 1, 20, LinearArray.ideal(16)), 1000, rng)[0]
    assert not noise_is_identifiable(pilots, PathNetwork(Design(1, 16)).noise_var(pilots))


def test_learned_patterns_can_be_those_of_an_irregular_array(rng):
    array, terms = IrregularArray.imperfect(32, rng), np.zeros((3, 32), complex)
    bare = replace(array, gain=None, coupling=None)
    # The detour is pi cos(angle), which is 2 / pi, a share of the second term, and the third.
    detour = 1j * np.pi * array.off_axis
    terms[:] = array.ripple[0], array.ripple[1] + detour * 4 / (3 * np.pi), detour / 4
    learned = LinearArray(array.position, np.exp(2 / np.pi * detour), pattern=terms)
    frequencies = np.linspace(-np.pi, np.pi, 41)
    assert nmse_db(learned.response(frequencies), bare.response(frequencies)) < -45
