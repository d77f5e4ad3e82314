"""What every solver promises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

from airfed.common.radio import UplinkChannels
from airfed.common.scenario.sections.allocation import Allocation
from airfed.server.allocation import OVER_THE_AIR, SOLVERS, Plan, allocate
from airfed.server.allocation.problem import Problem, Solution
from helpers import gaussian

WITHOUT_RIS = {"no-ris", "aircomp-dc-no-ris"}
IN_CVXPY = {"paper", "aircomp-dc", "aircomp-dc-no-ris"}
every_solver = pytest.mark.parametrize("solver", SOLVERS.parts)


def draw(seed, devices=3, bands=3, antennas=2, elements=3, *, per_device=False):
    """The direct, device-RIS and RIS-BS links."""
    rng = np.random.default_rng(seed)
    loss = 10 ** rng.uniform(-1, 0, (devices, 1, 1))
    return [
        loss * gaussian(rng, devices, bands, antennas),
        loss * gaussian(rng, devices, bands, elements),
        gaussian(rng, *[devices] * per_device, bands, antennas, elements),
    ]


def check(plan, links, solver, power_dbm=0, phase_bits=0):
    """The plan is feasible, and its figures follow from the channels. The noise is 1 mW."""
    direct, device_ris, ris_bs = links
    ris_bs = np.broadcast_to(ris_bs, (*direct.shape, device_ris.shape[-1]))
    on = np.flatnonzero(plan.band >= 0)
    assert np.array_equal(on, np.flatnonzero(plan.power_w > 0))
    assert plan.power_w.sum() <= 10 ** (power_dbm / 10 - 3) * (1 + 1e-9)
    assert len(set(plan.band[on])) == (1 if solver in OVER_THE_AIR else len(on))
    assert np.abs(plan.solution.reflection) == pytest.approx(float(solver not in WITHOUT_RIS))
    if phase_bits:
        assert np.exp(1j * plan.phases * 2**phase_bits) == pytest.approx(1)
    reflection = 0 if solver in WITHOUT_RIS else np.exp(1j * plan.phases)
    received = (direct + np.einsum("kmjl,kml->kmj", ris_bs, device_ris * reflection))[
        on, plan.band[on]
    ]
    if solver in OVER_THE_AIR:
        assert np.linalg.norm(plan.beam) == pytest.approx(1)
        received = received @ plan.beam.conj()[:, None]
    snr = 1e3 * plan.power_w[on] * np.sum(np.abs(received) ** 2, -1)
    if solver in {*OVER_THE_AIR, "ofdma"}:
        assert snr == pytest.approx(snr[0])
    assert 1 - 2 * plan.ber[on] == pytest.approx(erf(np.sqrt(snr)))
    assert plan.objective == pytest.approx(np.sqrt(len(on)) / erf(np.sqrt(snr)).sum())
    assert plan.objective >= plan.lower_bound * (1 - 1e-9)


@every_solver
def test_plans_are_feasible_bounded_and_free_of_scale(solver):
    @settings(max_examples=8 if solver in IN_CVXPY else 40)
    @given(
        seed=st.integers(0, 2**32),
        sizes=st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(1, 3), st.integers(0, 4)),
        per_device=st.booleans(),
        power_dbm=st.integers(-60, 60),
        phase_bits=st.integers(0, 2),
        octaves=st.integers(-40, 20),
    )
    def holds(seed, sizes, per_device, power_dbm, phase_bits, octaves):
        direct, device_ris, ris_bs = links = draw(seed, *sizes, per_device=per_device)
        plan = allocate(UplinkChannels(*links), power_dbm, 0, solver, phase_bits=phase_bits)
        check(plan, links, solver, power_dbm, phase_bits)
        assert plan.power_w.sum() == pytest.approx(10 ** (power_dbm / 10 - 3))

        scale = 2.0**octaves
        scaled = UplinkChannels(direct * scale, device_ris * scale * 1e3, ris_bs / 1e3)
        other = allocate(scaled, power_dbm, 20 * np.log10(scale), solver, phase_bits=phase_bits)
        assert other.objective == pytest.approx(plan.objective, rel=2e-3)

    holds()


@every_solver
def test_no_device_exceeds_its_cap(solver):
    @settings(max_examples=4 if solver in IN_CVXPY else 20)
    @given(
        seed=st.integers(0, 2**32),
        power_dbm=st.integers(-30, 30),
        below_db=st.lists(st.integers(-3, 20), min_size=3, max_size=3),
        tie_aware=st.booleans(),
    )
    def holds(seed, power_dbm, below_db, tie_aware):
        links, caps_dbm = draw(seed), power_dbm - np.array(below_db)
        options = {"device_power_dbm": caps_dbm, "tie_aware": tie_aware}
        plan = allocate(UplinkChannels(*links), power_dbm, 0, solver, **options)
        check(plan, links, solver, power_dbm)
        assert np.all(plan.power_w <= 10 ** (caps_dbm / 10 - 3) * (1 + 1e-9))

    holds()


@every_solver
@pytest.mark.parametrize("power_dbm", [-250, 250])
def test_the_ends_of_the_power_range(solver, power_dbm):
    plan = allocate(UplinkChannels(*draw(6)), power_dbm, -power_dbm, solver)
    assert plan.power_w.sum() == pytest.approx(10 ** (power_dbm / 10 - 3), rel=1e-6, abs=0)
    assert plan.lower_bound <= plan.objective < np.inf


@every_solver
def test_one_device_and_one_antenna_have_a_closed_form(solver):
    direct, device_ris, ris_bs = links = draw(1, devices=1, bands=1, antennas=1)
    plan = allocate(UplinkChannels(*links), -10, 0, solver)
    check(plan, links, solver, -10)
    amplitude = (
        np.abs(direct).sum() + (solver not in WITHOUT_RIS) * np.abs(device_ris * ris_bs).sum()
    )
    assert (plan.objective == pytest.approx(1 / erf(amplitude / 10**0.5), rel=1e-3)) == (
        solver != "random-ris"
    )


@every_solver
@pytest.mark.parametrize("sizes", [{"devices": 1}, {"bands": 1}, {"elements": 0}], ids=str)
def test_degenerate_sizes(solver, sizes):
    links = draw(2, **sizes)
    check(allocate(UplinkChannels(*links), 10, 0, solver), links, solver, 10)


@every_solver
def test_without_a_direct_path_only_the_ris_carries(solver):
    links = draw(3, devices=1, bands=1, antennas=1)
    links[0] *= 0
    plan = allocate(UplinkChannels(*links), 0, 0, solver)
    if solver in WITHOUT_RIS:
        assert (plan.objective, plan.power_w.sum()) == (np.inf, 0)
    else:
        check(plan, links, solver)
        aligned = pytest.approx(np.abs(links[1] * links[2]).sum() ** 2, rel=1e-3)
        assert (plan.snr[0] == aligned) == (solver != "random-ris")


@every_solver
def test_a_dead_device_gets_nothing(solver):
    links = draw(4)
    links[0][1] = links[1][1] = 0
    plan = allocate(UplinkChannels(*links), 30, 0, solver)
    check(plan, links, solver, 30)
    assert (plan.band >= 0).tolist() == [True, False, True]


@every_solver
def test_priority_zero_is_never_chosen_and_a_warm_start_survives_a_checkpoint(solver):
    links = draw(5)
    problem = Problem(UplinkChannels(*links), 1e3, np.ones(3), Allocation(), 30)

    def solve(priority, previous):
        question = problem.for_round(np.array(priority, float), problem.context)
        return SOLVERS[solver](question, previous, np.random.default_rng(0))

    nobody = solve([0, 0, 0], solve([1, 1, 1], None))
    assert not len(nobody.devices)
    first = solve([1, 1, 1], nobody)
    check(Plan(problem, first, 1), links, solver, 30)
    warm, resumed = (solve([0, 3, 3], last) for last in (first, Solution.restore(first.state())))
    assert sorted(warm.devices) == [1, 2]
    for name, value in warm.state().items():
        assert np.array_equal(value, resumed.state()[name])
