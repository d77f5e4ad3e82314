import numpy as np
import pytest

from airfed.common.link import Link, LinkState
from airfed.common.scenario.sections.uplink import Uplink

GAINS, DEVIATIONS = np.array([3.0, 10.0, 5.0]), np.array([1.0, 4.0, 0.5])
GRADIENTS = np.random.default_rng(0).normal(2, DEVIATIONS[:, None], (3, 100_000))


def over_the_air(bits, states):
    link = Link.from_settings(Uplink(bits=bits, dither=0, channel="aircomp"))
    rng, states = np.random.default_rng(1), dict(enumerate(states))
    signals = {user: link.send(GRADIENTS[user], states[user], rng) for user in states}
    (only,) = link.channel.receive(signals, states, rng).values()
    return link.encoder.decode(only)


@pytest.mark.parametrize(
    ("bits", "sent", "deviations"), [(32, GRADIENTS, DEVIATIONS), (1, np.sign(GRADIENTS), 1)]
)
def test_the_mean_arrives_with_the_noise_of_the_total_power_budget(bits, sent, deviations):
    error = over_the_air(bits, map(LinkState.known, GAINS)) - sent.mean(0)
    alignment = 1 / np.sum((deviations / GAINS) ** 2)
    assert error.mean() == pytest.approx(0, abs=0.003)
    assert error.var() == pytest.approx(0.5 / alignment / 9, rel=0.02)


def test_a_misjudged_channel_misweights_its_user():
    states = [LinkState(1e6 * share, 0, 1e6) for share in (1, 0.5, -1)]
    expected = np.array([1, 0.5, -1]) @ np.sign(GRADIENTS) / 3
    assert over_the_air(1, states) == pytest.approx(expected, abs=1e-4)
