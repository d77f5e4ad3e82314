"""The optimizer against brute force and against the best known plans."""

import csv
import itertools

import numpy as np
import pytest
from scipy.special import erf

from airfed.common.radio import UplinkChannels
from airfed.common.radio.file import read_uplink
from airfed.server.allocation import allocate
from helpers import gaussian


def brute_force(channels, snr, phase_levels):
    """Over all phases on a grid, all assignments, and a grid of two devices' power shares."""
    angles = 2 * np.pi * np.arange(phase_levels) / phase_levels
    reflections = np.exp(1j * np.array(list(itertools.product(angles, repeat=channels.elements))))
    received = channels.direct + np.einsum(
        "mjl,nl,kml->nkmj", channels.ris_bs, reflections, channels.device_ris
    )
    gains = snr * np.sum(np.abs(received) ** 2, -1)
    best, share = 1 / erf(np.sqrt(gains.max())), np.linspace(0, 1, 101)[:, None]
    for first, second in itertools.permutations(range(channels.bands), 2):
        total = erf(np.sqrt(share * gains[:, 0, first])) + erf(
            np.sqrt((1 - share) * gains[:, 1, second])
        )
        best = min(best, np.sqrt(2) / total.max())
    return best


@pytest.mark.parametrize("snr_db", [-25, -12, -5])
@pytest.mark.parametrize(("phase_bits", "levels"), [(0, 16), (1, 2)])
def test_small_problems_match_brute_force(snr_db, phase_bits, levels):
    excess = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        channels = UplinkChannels(
            gaussian(rng, 2, 3, 2), gaussian(rng, 2, 3, 3), gaussian(rng, 3, 2, 3)
        )
        plan = allocate(channels, power_dbm=snr_db, noise_dbm=0, phase_bits=phase_bits)
        optimum = brute_force(channels, 10 ** (snr_db / 10), levels)
        assert plan.lower_bound <= min(optimum, plan.objective) * (1 + 1e-9)
        excess.append(plan.objective / optimum - 1)
    assert np.mean(excess) < 0.02


def test_the_plan_has_the_objective_and_the_ber_that_it_states(data_dir):
    links = read_uplink(data_dir / "factory-60ghz/uplink.npz")[0]
    plan = allocate(links, power_dbm=30, noise_dbm=-100)
    on = np.flatnonzero(plan.band >= 0)
    snr = [
        plan.power_w[k]
        / 1e-13
        * np.linalg.norm(
            links.direct[k, m]
            + links.ris_bs[m] @ (np.exp(1j * plan.phases) * links.device_ris[k, m])
        )
        ** 2
        for k, m in zip(on, plan.band[on], strict=True)
    ]
    assert 1 - 2 * plan.ber[on] == pytest.approx(erf(np.sqrt(snr)))
    assert plan.objective == pytest.approx(np.sqrt(len(on)) / erf(np.sqrt(snr)).sum())
    assert plan.power_w.sum() == pytest.approx(1)
    assert len(set(plan.band[on])) == len(on)
    assert plan.objective < 1.04 * 0.535021


@pytest.mark.parametrize("power_dbm", ["30", "45", "55"])
def test_fast_is_near_the_best_known(data_dir, power_dbm):
    with (data_dir / "allocation/best-known.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["power_dbm"] == power_dbm]
    found = [
        allocate(
            read_uplink(data_dir / "allocation" / row["file"])[0], float(power_dbm), -50
        ).objective
        for row in rows
    ]
    assert np.mean(found) < 1.04 * np.mean([float(row["best_known_objective"]) for row in rows])
