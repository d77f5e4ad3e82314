"""The steps that solvers alternate: all but the phases, and the phases with the powers."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.special import erf

from airfed.common.arrays import Complex, Index, Real
from airfed.server.allocation.phases import ascend, descend_discrete
from airfed.server.allocation.power import select
from airfed.server.allocation.problem import Problem, Solution, objective, silence


def assign(worth: Real) -> tuple[Index, Index]:
    """The (device, band) pairs of the largest total worth, no device or band twice."""
    return linear_sum_assignment(worth, maximize=True)


def for_reflection(problem: Problem, reflection: Complex) -> Solution:
    """Sub-bands, devices and powers for a given RIS. Each is exact while the others stay."""
    gains, priority = problem.gains(reflection), problem.priority
    best, worth = silence(problem), np.sqrt(gains)
    while True:
        devices, bands = assign(priority[:, None] * worth)
        value, shares = select(gains[devices, bands], priority[devices])
        if not objective(1, value) < best.objective * (1 - 1e-9):
            return best
        on = shares > 0
        best = Solution(devices[on], bands[on], shares[on], reflection, objective(1, value))
        # Idle devices keep a trace of power, so that they take the best of the free bands.
        all_shares = np.full(len(gains), 1e-9)
        all_shares[best.devices] = best.shares
        worth = erf(np.sqrt(all_shares[:, None] * gains))


def for_pairs(
    problem: Problem, devices: Index, bands: Index, start: Complex, tolerance: float
) -> Solution:
    """Continuous phases and powers for given pairs, from the reflection `start`."""
    pairs, priority = problem.pairs(devices, bands), problem.priority[devices]
    value, shares, setting = ascend(pairs, priority, np.append(start, 1), tolerance)
    reflection = setting[:-1] * setting[-1].conjugate()
    return Solution(devices, bands, shares, reflection, objective(len(devices), value))


def common_snr(gains: Real, caps: Real) -> float:
    """The largest SNR that all these senders can have at once."""
    return float(min(1 / np.sum(1 / gains), np.min(caps * gains)))


def random_reflection(problem: Problem, rng: Generator) -> Complex:
    reflection: Complex = np.exp(2j * np.pi * rng.random(problem.channels.elements))
    return reflection


def alphabet(phase_bits: int) -> Complex:
    entries: Complex = np.exp(2j * np.pi * np.arange(2**phase_bits) / 2**phase_bits)
    return entries


def project(reflection: Complex, phase_bits: int) -> Complex:
    """Each element at its nearest phase of that resolution; unchanged for 0 bits."""
    if not phase_bits:
        return reflection
    turns = np.angle(reflection) / (2 * np.pi)
    nearest: Index = np.rint(turns * 2**phase_bits).astype(int) % 2**phase_bits
    return alphabet(phase_bits)[nearest]


def discretize(problem: Problem, continuous: Solution, rotations: int = 8) -> Solution:
    """Round several common rotations of a solution, and improve each element by element."""
    devices, bands, bits = continuous.devices, continuous.bands, problem.settings.phase_bits
    pairs, priority = problem.pairs(devices, bands), problem.priority[devices]
    candidates = []
    for turn in np.exp(2j * np.pi * np.arange(rotations) / rotations):
        start = np.append(project(continuous.reflection * turn, bits), 1)
        setting = descend_discrete(pairs, priority, start, alphabet(bits))[2]
        candidates.append(for_reflection(problem, setting[:-1]))
    return min(candidates, key=lambda solution: solution.objective)
