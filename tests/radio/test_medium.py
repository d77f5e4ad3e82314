import numpy as np
import pytest
from scipy import stats

from airfed.common.radio.medium import Medium
from airfed.common.scenario.sections.radio import Radio
from helpers import gaussian

BS, RIS = np.array([50, 0, 10]), np.array([0, 0, 10])


@pytest.mark.parametrize(
    ("link", "end", "exponent", "rician_db"),
    [("direct", BS, 4.8, 0), ("device_ris", RIS, 2.2, 0), ("ris_bs", None, 2.2, 3)],
)
def test_links_follow_rice_with_the_papers_path_loss(link, end, exponent, rician_db):
    medium = Medium(Radio(bands=600, elements=5), devices=2, seed=1)
    for round_ in range(1, 30):
        medium.advance(round_)
    samples = getattr(medium.estimate(), link)
    if end is not None:
        samples, distance = samples[1], np.linalg.norm(medium.positions_m[1] - end)
    else:
        distance = 50
    factor, gain = 10 ** (rician_db / 10), 1e-3 * distance**-exponent
    rice = stats.rice(np.sqrt(2 * factor), scale=np.sqrt(gain / (2 * (1 + factor))))
    assert stats.kstest(np.abs(samples).ravel(), rice.cdf).pvalue > 0.01


def test_setting_two_puts_the_later_half_far_away():
    x, y, z = Medium(Radio(), devices=11, seed=0).positions_m.T
    assert np.all((x[:6] >= -20) & (x[:6] <= 0))
    assert np.all((x[6:] >= 100) & (x[6:] <= 120))
    assert np.all(np.abs(y) <= 10)
    assert not z.any()


@pytest.mark.parametrize("correlation", [0, 0.95, 1])
def test_fading_decorrelates_geometrically(correlation):
    medium = Medium(Radio(bands=200, correlation=correlation), devices=1, seed=2)
    history = []
    for round_ in range(1, 5):
        medium.advance(round_)
        link = medium.estimate().device_ris[0]
        history.append((link - link.mean(0)).ravel())
    measured = np.vdot(history[0], history[3]).real / np.vdot(history[0], history[0]).real
    assert measured == pytest.approx(correlation**3, abs=0.03)


def test_a_blocked_user_loses_the_blockage_and_the_others_nothing():
    clear, blocked = (Medium(Radio(blocked=b), 3, seed=0).estimate() for b in ((), (1,)))
    ratio = np.abs(blocked.received(np.ones(40)) / clear.received(np.ones(40))) ** 2
    assert ratio.mean((1, 2)) == pytest.approx([1, 1e-6, 1])


def test_amplitude_is_the_root_of_the_snr_after_matched_filtering():
    medium = Medium(Radio(noise_dbm=-50), devices=3, seed=0)
    links, reflection = medium.estimate(), np.exp(1j * np.arange(40))
    channel = links.direct[2, 7] + links.ris_bs[7] @ np.diag(reflection) @ links.device_ris[2, 7]
    (link,) = medium.links(np.array([2]), np.array([7]), np.array([0.5]), reflection, np.empty(0))
    assert link.amplitude**2 == pytest.approx(0.5 * np.linalg.norm(channel) ** 2 / 1e-8)
    assert (link.estimated_amplitude, link.quadrature) == pytest.approx((link.amplitude, 0))


def test_channels_hold_for_a_block():
    medium = Medium(Radio(block_rounds=3, correlation=0), devices=1, seed=0)
    assert [medium.advance(round_) for round_ in range(1, 8)] == [1, 0, 0, 1, 0, 0, 1]


def cascade_errors(**radio):
    """The true and the known (pair, J, L + 1) channels of one draw."""
    pairs = np.repeat(np.arange(4), 32), np.tile(np.arange(32), 4)
    true, known = (Medium(Radio(**keys), 4, seed=0) for keys in ({}, radio))
    return true.estimate().pairs(*pairs), known.estimate().pairs(*pairs), known


def test_the_papers_csi_error_is_a_share_of_each_links_power():
    true, known, _ = cascade_errors(csi="error", csi_error=0.1)
    for link in (slice(0, -1), slice(-1, None)):
        error, size = (np.sum(np.abs(x[..., link]) ** 2, (1, 2)) for x in (known - true, true))
        assert np.mean(error / size) == pytest.approx(0.1, rel=0.1)


def test_pilots_leave_the_least_squares_error_and_take_their_airtime():
    true, known, medium = cascade_errors(csi="pilots", pilot_repeats=1000)
    pilot_energy_over_noise = 0.1 / 4 * 41 * 1000 / 1e-11
    assert np.mean(np.abs(known - true) ** 2) * pilot_energy_over_noise == pytest.approx(
        1, rel=0.03
    )
    assert medium.pilots.airtime_s == pytest.approx(32 * 41 * 1000 / 180e3)


def test_with_an_error_the_filter_is_matched_to_the_estimate():
    true, known, medium = cascade_errors(csi="error", csi_error=1)
    channel, estimate = true[33].sum(-1), known[33].sum(-1)
    (link,) = medium.links(
        np.array([1]), np.array([1]), np.array([1e-11]), np.ones(40), np.empty(0)
    )
    gain = np.vdot(estimate, channel) / np.linalg.norm(estimate)
    assert complex(link.amplitude, link.quadrature) / gain == pytest.approx(1)


def test_a_file_gets_no_fading_and_its_time_steps_repeat(tmp_path):
    rng = np.random.default_rng(0)
    direct, cascade = gaussian(rng, 3, 2, 4, 5), gaussian(rng, 2, 4, 5, 6)
    np.savez(tmp_path / "up.npz", direct=direct, cascade=cascade)
    medium = Medium(Radio(file=tmp_path / "up.npz"), devices=2, seed=0)
    for round_ in range(1, 6):
        medium.advance(round_)
        expected = direct[(round_ - 1) % 3] + cascade.sum(-1)
        assert medium.estimate().received(np.ones(6)) == pytest.approx(expected)
