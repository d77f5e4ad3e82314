"""Each baseline at its own goal."""

import itertools

import numpy as np
import pytest

from airfed.common.radio import UplinkChannels
from airfed.server.allocation import allocate
from helpers import gaussian


def cell(seed, devices, bands, antennas, elements):
    rng = np.random.default_rng(seed)
    shapes = (devices, bands, antennas), (devices, bands, elements), (bands, antennas, elements)
    return UplinkChannels(*(gaussian(rng, *shape) for shape in shapes))


def on_a_grid(channels):
    """(setting, device, band, antenna) channels for 24 phases of each element."""
    phases = itertools.product(np.exp(2j * np.pi * np.arange(24) / 24), repeat=channels.elements)
    return np.array([channels.received(np.array(setting)) for setting in phases])


def test_ofdma_nears_the_best_common_snr():
    reached = []
    for seed in range(8):
        channels = cell(seed, 2, 3, 2, 2)
        gains = np.sum(np.abs(on_a_grid(channels)) ** 2, -1)
        costs = [
            1 / gains[:, 0, a] + 1 / gains[:, 1, b] for a, b in itertools.permutations(range(3), 2)
        ]
        reached.append(allocate(channels, 0, 0, "ofdma").snr[0] * np.min(costs))
    assert 0.9 < np.mean(reached) < 1.01


def test_sca_nears_the_best_common_snr_behind_a_beam():
    tilts, turns = np.meshgrid(np.linspace(0, np.pi / 2, 16), np.linspace(0, 2 * np.pi, 32))
    beams = np.stack([np.cos(tilts), np.sin(tilts) * np.exp(1j * turns)]).reshape(2, -1)
    reached = []
    for seed in range(8):
        channels = cell(seed, 3, 1, 2, 2)
        best = 100 / np.sum(np.abs(on_a_grid(channels)[:, :, 0] @ beams) ** -2, 1).min()
        reached.append(allocate(channels, 20, 0, "aircomp-sca").snr.min() / best)
    assert 0.85 < np.mean(reached) < 1.02


def test_sca_leaves_out_a_straggler_only_where_noise_matters():
    direct = np.array([1, 1, 1, 1e-3])[:, None, None]
    channels = UplinkChannels(direct, np.zeros((4, 1, 0)), np.zeros((1, 1, 0)))
    assert allocate(channels, 20, 0, "aircomp-sca").band.tolist() == [0, 0, 0, -1]
    assert allocate(channels, 80, 0, "aircomp-sca").band.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(("gamma", "senders"), [(0.01, 1), (1.5, 3), (2.1, 5)])
def test_dc_chooses_the_most_devices_that_one_beam_serves(gamma, senders):
    """Three devices lie along one axis, and two along the other: half the gain serves all."""
    direct = np.array([[1, 0], [0, 1], [1j, 0], [0, -1], [-1.01, 0]])[:, None]
    channels = UplinkChannels(direct, np.zeros((5, 1, 0)), np.zeros((1, 2, 0)))
    plan = allocate(channels, 0, 0, "aircomp-dc-no-ris", gamma=gamma)
    assert np.count_nonzero(plan.power_w) == senders


def test_the_ris_lets_dc_serve_more_devices_within_gamma():
    channels = cell(0, 5, 1, 2, 6)
    plain, helped = (
        allocate(channels, 0, 0, solver, gamma=0.5)
        for solver in ("aircomp-dc-no-ris", "aircomp-dc")
    )
    assert np.count_nonzero(helped.power_w) > np.count_nonzero(plain.power_w)
    on = helped.band >= 0
    assert np.all(helped.snr[on] * 1e-3 / helped.power_w[on] > 0.99 / 0.5)
