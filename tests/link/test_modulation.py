import numpy as np
import pytest
from scipy.stats import norm

from airfed.common.link import Link, LinkState
from airfed.common.link.channels import bernoulli_bits
from airfed.common.link.modulation import MODULATIONS
from airfed.common.scenario.sections.uplink import Uplink

SIZE = 200_001
SIGNS = np.sign(np.random.default_rng(1).normal(size=SIZE)).astype(np.float32)


def received(state, **uplink):
    link = Link.from_settings(Uplink(bits=1, dither=0, **uplink))
    return link.encoder.decode(link.send(SIGNS, state, np.random.default_rng(0)))


@pytest.mark.parametrize("snr", [0.3, 5, 30])
def test_the_error_rates_are_the_textbook_ones(snr):
    state, gap = LinkState.known(np.sqrt(snr)), np.sqrt(snr / 5)
    assert MODULATIONS["qpsk"].ber(state) == pytest.approx(norm.sf(np.sqrt(snr)))
    qam = (3 * norm.sf(gap) + 2 * norm.sf(3 * gap) - norm.sf(5 * gap)) / 4
    assert MODULATIONS["16qam"].ber(state) == pytest.approx(qam)


@pytest.mark.parametrize("name", MODULATIONS)
@pytest.mark.parametrize("state", [LinkState.known(1.5), LinkState(1.5, 0.8, 2.5)])
def test_symbols_are_misread_at_that_rate(name, state):
    flipped = np.mean(received(state, modulation=name, vote="majority") != SIGNS)
    assert flipped == pytest.approx(MODULATIONS[name].ber(state), rel=0.06)


@pytest.mark.parametrize("name", MODULATIONS)
def test_soft_values_are_calibrated(name):
    soft = received(LinkState.known(0.8), modulation=name, vote="soft")
    for low in (-0.5, 0, 0.2):
        near = (soft > low) & (soft < low + 0.3)
        assert SIGNS[near].mean() == pytest.approx(soft[near].mean(), abs=0.03)


@pytest.mark.parametrize("chance", [0, 1e-4, 1 / 256, 0.3, 1])
def test_flips_have_their_chance_also_below_one_byte(chance):
    bits = np.unpackbits(bernoulli_bits(4_000_000, chance, np.random.default_rng(0)))
    assert bits.mean() == pytest.approx(chance, abs=4 * np.sqrt(chance * (1 - chance) / len(bits)))


@pytest.mark.parametrize(
    ("form", "expected"), [("power", 1e-2), ("squared", 0.1), ("printed", 1e3)]
)
def test_the_readings_of_the_papers_snr(form, expected):
    link = Link.from_settings(Uplink(bits=32, channel="awgn", snr_db=20, snr_form=form))
    seen = link.encoder.decode(link.send(SIGNS[:10_000], LinkState(), np.random.default_rng(0)))
    assert np.var(seen - SIGNS[:10_000]) == pytest.approx(expected, rel=0.05)
