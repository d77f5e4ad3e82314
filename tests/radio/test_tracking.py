import numpy as np
import pytest

from airfed.common.errors import BadInput
from airfed.common.radio.medium import Medium
from airfed.common.radio.tracking.kalman import FadingFilter
from airfed.common.radio.tracking.long_term import ScanStatistics
from airfed.common.radio.tracking.tracker import Tracker
from airfed.common.scenario.sections.radio import Radio
from helpers import gaussian


def mean_square(values):
    return np.mean(np.abs(values) ** 2)


def track(fading, correlation, variance, noise_var, every=1):
    """The filter's last error on 400 Gauss-Markov processes, seen once in `every` blocks."""
    rng, bands = np.random.default_rng(0), np.arange(100)
    true = np.sqrt(variance) * gaussian(rng, 100, 4)
    for _ in range(40):
        for _ in range(every):
            fresh = np.sqrt(variance * (1 - correlation**2)) * gaussian(rng, 100, 4)
            true = correlation * true + fresh
        fading.predict(every)
        seen = true + np.sqrt(noise_var) * gaussian(rng, 100, 4)
        fading.update(0 * bands, bands, seen, np.full(100, variance), np.full(100, noise_var))
    return mean_square(fading.mean[0] - true)


def riccati(correlation, variance, noise_var):
    """The steady error of the Kalman filter."""
    kept = correlation**2
    innovation = variance * (1 - kept)
    predicted = np.roots([1, noise_var * (1 - kept) - innovation, -innovation * noise_var]).max()
    return predicted * noise_var / (predicted + noise_var)


@pytest.mark.parametrize("every", [1, 4])
def test_the_kalman_error_solves_the_riccati_equation(every):
    variance, noise_var = 2e-15, 3e-15
    steady = riccati(0.95**every, variance, noise_var)
    fading = FadingFilter((1, 100, 4))
    assert track(fading, 0.95, variance, noise_var, every) / steady == pytest.approx(1, abs=0.12)
    assert fading.unknown * variance / steady == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("correlation", [0, 0.8, 0.98, 1])
def test_the_speed_of_the_fading_is_learned(correlation):
    track(fading := FadingFilter((1, 100, 4)), correlation, variance=1, noise_var=1)
    assert fading.correlation == correlation


def learn(mean, scans_a_band, fading_var=0.0, noise_var=1.0):
    rng, statistics = np.random.default_rng(1), ScanStatistics(mean.shape, noise_var)
    for band in np.tile(np.arange(len(mean)), scans_a_band):
        scatter = np.sqrt(fading_var + noise_var) * gaussian(rng, *mean.shape[1:])
        statistics.add(band, mean[band] + scatter)
    return statistics.estimate()


@pytest.mark.parametrize("scale", [1, 1e-15])
def test_sub_bands_that_share_nothing_get_the_lmmse_error(scale):
    mean = np.sqrt(0.5 * scale) * gaussian(np.random.default_rng(0), 16, 5, 40)
    estimate, lmmse = learn(mean, 4, noise_var=scale), scale / (1 / 0.5 + 4)
    assert mean_square(estimate.mean - mean) / lmmse == pytest.approx(1, abs=0.06)
    assert estimate.variance / lmmse == pytest.approx(1, abs=0.25)


def test_fading_about_a_common_mean_is_averaged_over_the_sub_bands():
    mean = np.tile(0.3 * gaussian(np.random.default_rng(0), 5, 100), (16, 1, 1))
    estimate, lmmse = learn(mean, 2, fading_var=2), 1 / (1 / 0.09 + 32 / 3)
    assert mean_square(estimate.mean - mean) / lmmse == pytest.approx(1, abs=0.12)
    assert estimate.variance == pytest.approx(2 + lmmse, rel=0.05)


def test_a_path_20_db_below_the_noise_is_found_at_any_delay_and_direction():
    band, antenna, element = np.indices((32, 5, 40))
    mean = 0.1 * np.exp(1j * (0.77 * band - 2.1 * antenna + 1.234 * element))
    assert mean_square(learn(mean, 1).mean - mean) < 0.1 * mean_square(mean)


def test_noise_alone_is_not_taken_for_a_channel():
    assert mean_square(learn(np.zeros((32, 5, 40)), 2).mean) < 1e-4


def test_a_pilot_crosses_the_true_channel_and_is_paid_for():
    medium, reflection = Medium(Radio(subcarriers=2), 3, seed=0), np.exp(1j * np.arange(40))
    seen = medium.sound(2, 7, np.tile(reflection, (1000, 1)), power_w=0.04, repeats=50)
    noise = seen - 0.2 * medium.estimate().received(reflection)[2, 7]
    assert mean_square(noise) / (1e-11 / 50) == pytest.approx(1, abs=0.05)
    assert medium.pilots.airtime_s == pytest.approx(50_000 * 2 / 180e3)
    assert medium.pilots.energy_j == pytest.approx([0, 0, 0.04 * 50_000 * 2 / 180e3])
    medium.advance(2)
    assert (medium.pilots.airtime_s, medium.pilots.energy_j.sum()) == (0, 0)


@pytest.mark.parametrize("elements", [0, 1, 7, 8])
def test_strong_pilots_give_the_channels_with_a_ris_of_two_phases(elements):
    radio, asked = Radio(bands=3, elements=elements, noise_dbm=-180, correlation=1), []
    medium = Medium(radio, 2, seed=0)

    def sound(device, band, reflections, power_w, repeats):
        asked.extend(reflections.ravel())
        return medium.sound(device, band, reflections, power_w, repeats)

    tracker = Tracker(radio, medium.shape, sound, np.array([0.1, 0.01]))
    tracker.advance(1, np.ones(2, bool))
    pairs = np.repeat([0, 1], 3), np.tile([0, 1, 2], 2)
    assert tracker.estimate().pairs(*pairs) / medium.estimate().pairs(*pairs) == pytest.approx(
        1, abs=0.01
    )
    assert set(asked) <= {1, -1}


def test_the_receiver_reaches_the_error_of_a_kalman_filter_that_is_told_the_cell():
    medium = Medium(radio := Radio(elements=0, antennas=16), 1, seed=0)
    tracker, first = Tracker(radio, medium.shape, medium.sound, np.array([0.1])), np.array([0])
    errors = []
    for round_ in range(1, 400):
        medium.advance(round_)
        tracker.advance(round_, np.array([True]))
        known = tracker.sound_senders(first, first, np.ones(1), np.empty(0))
        errors.append(known - medium.estimate().direct[0, 0])
    scattered = 0.5e-3 * np.linalg.norm(medium.positions_m[0] - [50, 0, 10]) ** -4.8
    steady = riccati(0.95, scattered, noise_var=1e-11 / 0.1 / 64)
    assert mean_square(errors[100:]) / steady == pytest.approx(1, abs=0.1)


def test_an_absent_device_sends_no_pilots_and_scans_on_its_return():
    medium = Medium(radio := Radio(csi="tracked", bands=4), 2, seed=0)
    tracker = Tracker(radio, medium.shape, medium.sound, np.full(2, 0.1))
    for round_, present, scanning in (1, [1, 0], [1, 0]), (2, [1, 1], [0, 1]):
        medium.advance(round_)
        tracker.advance(round_, np.array(present, bool))
        assert medium.pilots.energy_j == pytest.approx(np.array(scanning) * 4 * 256 * 0.1 / 180e3)


def test_a_ris_too_large_to_scan_is_refused():
    with pytest.raises(BadInput, match="at most 1024 elements, and this one has 1025"):
        Tracker(Radio(), (1, 1, 1, 1025), sound=None, power_w=np.ones(1))
