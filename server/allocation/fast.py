"""The default solver: scan the number of senders, then polish by alternation."""

from operator import attrgetter

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex
from airfed.server.allocation.blocks import assign, discretize, for_pairs, for_reflection
from airfed.server.allocation.power import AUDIBLE, merit
from airfed.server.allocation.problem import Problem, Solution, silence

SCAN_TOLERANCE = 1e-3
TOLERANCE = 1e-5
MOST_SIZES = 16
by_objective = attrgetter("objective")


def solve_fast(problem: Problem, previous: Solution | None, rng: Generator) -> Solution:
    """A warm start follows moving channels, so it polishes less than a cold one."""
    start = previous.reflection if previous else np.ones(problem.channels.elements, complex)
    scanned = sorted(_scan(problem, start), key=by_objective)
    if not scanned:
        return silence(problem)
    if previous:
        polished = [_polish(problem, scanned[0], SCAN_TOLERANCE)]
    else:
        polished = [_polish(problem, solution, TOLERANCE) for solution in scanned[:3]]
    best = min(polished, key=by_objective)
    return discretize(problem, best) if problem.settings.phase_bits else best


def _scan(problem: Problem, start: Complex) -> list[Solution]:
    """For each number of senders, fit the pairs that would be best with the RIS to themselves."""
    amplitudes = problem.priority[:, None] * np.sqrt(problem.best_case)
    gains, priority = problem.best_case.max(1), problem.priority
    most = min(int(np.count_nonzero(priority * (gains > AUDIBLE))), problem.channels.bands)
    sizes = np.arange(1, most + 1)
    if most > MOST_SIZES:
        sizes = np.unique(np.geomspace(1, most, MOST_SIZES).round().astype(int))
    solutions = []
    for size in sizes.tolist():
        chosen = np.argsort(-merit(gains, priority, size), kind="stable")[:size]
        solution = for_pairs(problem, chosen, assign(amplitudes[chosen])[1], start, SCAN_TOLERANCE)
        solutions.append(solution)
        start = solution.reflection
    return solutions


def _polish(problem: Problem, best: Solution, tolerance: float) -> Solution:
    """Alternate the phases and the rest, while that gains."""
    best = for_pairs(problem, best.devices, best.bands, best.reflection, tolerance)
    while True:
        trial = for_reflection(problem, best.reflection)
        if not trial.objective < best.objective * (1 - tolerance):
            return best
        best = for_pairs(problem, trial.devices, trial.bands, trial.reflection, tolerance)
