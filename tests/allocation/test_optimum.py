"""The optimizer against brute force and against the best known plans."""

import csv
import itertools

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from scipy.special import erf

from airfed.common.radio import UplinkChannels
from airfed.common.radio.file import read_uplink
from airfed.common.radio.medium import Medium
from airfed.common.scenario.sections.radio import Radio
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
    assert plan.objective < 1.005 * 0.535021


@pytest.mark.parametrize("power_dbm", ["30", "45", "55"])
@pytest.mark.parametrize(("solver", "most_excess"), [("fast", 0.005), ("thorough", 1e-5)])
def test_near_the_best_known(data_dir, power_dbm, solver, most_excess):
    with (data_dir / "allocation/best-known.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["power_dbm"] == power_dbm]
    cells = [read_uplink(data_dir / "allocation" / row["file"])[0] for row in rows]
    found = np.array([allocate(cell, float(power_dbm), -50, solver).objective for cell in cells])
    assert np.mean(found / [float(row["best_known_objective"]) for row in rows]) < 1 + most_excess


@pytest.mark.parametrize("power_dbm", [30, 45, 55])
def test_the_solvers_rank_as_their_names_say(power_dbm):
    cell = Medium(Radio(bands=8, elements=16), 5, seed=power_dbm).estimate()
    names = ("thorough", "fast", "paper", "random-ris")
    thorough, fast, paper, random = (allocate(cell, power_dbm, -55, s).objective for s in names)
    assert thorough <= fast <= paper < min(random, 1.3 * fast)


@pytest.mark.parametrize("phase_bits", [1, 2])
def test_the_discrete_search_beats_projection(phase_bits):
    cell = Medium(Radio(), 11, seed=0).estimate()
    searched, projected = (
        allocate(cell, 45, -50, phase_bits=phase_bits, discrete=discrete)
        for discrete in ("search", "projection")
    )
    continuous = allocate(cell, 45, -50)
    assert continuous.objective < searched.objective < projected.objective
    moved = np.angle(np.exp(1j * (projected.phases - continuous.phases)))
    assert np.abs(moved).max() <= np.pi / 2**phase_bits


def direct_only(gains):
    """Device k has the given gain on band k alone."""
    count = len(gains)
    no_ris = np.zeros((count, count, 0)), np.zeros((count, 1, 0))
    return UplinkChannels(np.diag(np.sqrt(gains))[..., None], *no_ris)


@pytest.mark.parametrize("cap_dbm", [0, -4, -5.5, -10])
def test_powers_and_selection_match_a_general_optimizer_over_all_sets(cap_dbm):
    gains, best = np.array([9.0, 0.4, 30, 4, 2]), np.inf
    for size in range(1, 6):
        for chosen in map(list, itertools.combinations(range(5), size)):
            result = minimize(
                lambda shares, chosen=chosen: -erf(np.sqrt(shares * gains[chosen])).sum(),
                np.full(size, 0.05),
                bounds=[(1e-9, 10 ** (cap_dbm / 10))] * size,
                constraints=LinearConstraint(np.ones(size), ub=1),
                tol=1e-12,
            )
            best = min(best, -np.sqrt(size) / result.fun)
    plan = allocate(direct_only(gains), 0, 0, device_power_dbm=cap_dbm)
    assert plan.objective == pytest.approx(best, rel=1e-6)
    assert plan.lower_bound == pytest.approx(best, rel=1e-6)


def vote_error(plan, own_error):
    """Of a majority with a coin for ties, over all patterns of wrong signs."""
    ber = plan.ber[plan.band >= 0]
    wrong = own_error * (1 - ber) + (1 - own_error) * ber
    patterns = np.array(list(itertools.product([0, 1], repeat=len(ber))))
    chances = np.where(patterns, wrong, 1 - wrong).prod(1)
    return chances @ np.heaviside(2 * patterns.sum(1) - len(ber), 0.5)


@pytest.mark.parametrize("own_error", [0.2, 0.4])
def test_tie_aware_selection_lowers_the_real_vote_error(own_error):
    cell, even = direct_only(np.geomspace(8, 1, 7)), 0
    for power_dbm in range(-6, 13):
        plain, aware = (allocate(cell, power_dbm, 0, tie_aware=flag) for flag in (False, True))
        assert np.count_nonzero(aware.power_w) % 2 == 1
        if np.count_nonzero(plain.power_w) % 2 == 0:
            even += 1
            assert vote_error(aware, own_error) < vote_error(plain, own_error)
    assert even >= 3


def test_with_fewer_bands_than_devices_the_best_devices_send():
    direct = np.sqrt([[1, 2], [50, 40], [3, 1], [60, 5]])[..., None]
    plan = allocate(UplinkChannels(direct, np.zeros((4, 2, 0)), np.zeros((2, 1, 0))), 0, 0)
    assert plan.band.tolist() == [-1, 1, -1, 0]


def test_the_bound_of_a_large_cell_is_looser_and_still_holds(monkeypatch):
    cell = Medium(Radio(), 11, seed=1).estimate()
    plan = allocate(cell, 30, -50)
    tight = plan.lower_bound
    monkeypatch.setattr("airfed.server.allocation.bound.REFINED_ENTRIES", 0)
    assert 0.8 * plan.objective < allocate(cell, 30, -50).lower_bound < tight < plan.objective


@pytest.mark.slow
def test_a_large_cell_in_single_precision_is_solved_without_a_copy(monkeypatch):
    rng = np.random.default_rng(0)
    links = gaussian(rng, 4, 6, 2), gaussian(rng, 4, 6, 8).astype("F"), gaussian(rng, 6, 2, 8)
    double = allocate(UplinkChannels(*links), power_dbm=-15, noise_dbm=0)
    monkeypatch.setattr("airfed.common.radio.channels.MOST_COPIED", 0)
    single = allocate(channels := UplinkChannels(*links), power_dbm=-15, noise_dbm=0)
    assert channels.device_ris is links[1]
    assert (single.objective, single.lower_bound) == pytest.approx(
        (double.objective, double.lower_bound), rel=1e-3
    )
