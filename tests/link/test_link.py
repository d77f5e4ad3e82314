import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from airfed.common.link import Link, LinkState
from airfed.common.scenario.sections.uplink import Uplink

SIZE = 200_000


def through(values, state=None, **uplink):
    link = Link.from_settings(Uplink(**{"channel": "ideal", "dither": 0} | uplink))
    signal = link.send(values, state or LinkState(), np.random.default_rng(0))
    return link.encoder.decode(signal), signal


@pytest.fixture
def values():
    return np.random.default_rng(1).uniform(-1, 1, SIZE).astype(np.float32)


@pytest.mark.parametrize("bits", [2, 5, 8, 16])
def test_quantizer_error_is_a_twelfth_of_the_squared_step(values, bits):
    step = 2 * np.abs(values).max() / (2**bits - 1)
    error = through(values, bits=bits)[0] - values
    assert np.mean(error**2) == pytest.approx(step**2 / 12, rel=0.02)
    assert np.abs(error).max() <= step / 2 * 1.001


@given(st.integers(1, 70), st.sampled_from([*range(1, 17), 32]), st.integers(-30, 30))
def test_the_payload_is_really_packed_at_any_scale(size, bits, exponent):
    values = (np.random.default_rng(size).normal(size=size) * 10.0**exponent).astype(np.float32)
    decoded, signal = through(values, bits=bits)
    assert signal.payload.nbytes == math.ceil(size * bits / 8)
    assert np.array_equal(np.sign(decoded), np.sign(values))


@pytest.mark.parametrize("bits", [1, 3])
def test_zeros_are_rounded_by_a_fair_coin(bits):
    decoded = through(np.append(np.zeros(SIZE), 1.0), bits=bits)[0]
    assert np.mean(decoded > 0) == pytest.approx(0.5, abs=0.01)


def test_with_dither_the_expected_sign_is_proportional_to_the_entry():
    values = np.repeat([0.2, -0.5, math.sqrt(3 - 0.29)], SIZE)
    means = through(values, bits=1, dither=1)[0].reshape(3, -1).mean(1)
    assert means == pytest.approx([0.2, -0.5, 1], abs=0.01)


@pytest.mark.parametrize("snr_db", [-10, 0, 4])
@pytest.mark.parametrize("channel", ["radio", "awgn"])
def test_signs_flip_at_the_rate_of_bpsk(values, channel, snr_db):
    snr = 10 ** (snr_db / 10)
    decoded = through(
        values, LinkState.known(math.sqrt(snr)), bits=1, channel=channel, snr_db=snr_db
    )[0]
    expected = norm.sf(math.sqrt(2 * snr))
    assert np.mean(decoded != np.sign(values)) == pytest.approx(
        expected, abs=4 * math.sqrt(expected / SIZE)
    )


def test_flips_shrink_a_quantized_value_by_the_reliability():
    values = np.append(np.full(SIZE, 0.6), 1)
    clean = through(values, bits=5)[0].mean()
    assert through(values, bits=5, channel="ber", ber=0.2)[0].mean() == pytest.approx(
        0.6 * clean, abs=0.005
    )


@pytest.mark.parametrize(("channel", "share"), [("awgn", 1), ("radio", 0.5)])
def test_floats_get_noise_at_the_snr(values, channel, share):
    decoded = through(
        1e-9 * values, LinkState.known(math.sqrt(10)), bits=32, channel=channel, snr_db=10
    )[0]
    ratio = np.mean((decoded / 1e-9 - values) ** 2) / np.mean(values**2)
    assert ratio == pytest.approx(share / 10, rel=0.02)


@pytest.mark.parametrize("bits", [1, 5, 32])
def test_exactly_the_erased_share_reads_as_zero(values, bits):
    clean = through(values[:100], bits=bits)[0]
    decoded = through(values[:100], bits=bits, channel="erasure", erasure=0.29)[0]
    assert np.sum(decoded == 0) == 29
    assert np.array_equal(decoded[decoded != 0], clean[decoded != 0])
