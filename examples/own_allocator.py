"""An allocator: `allocation.solver = "own_allocator:equal_power"`."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def equal_power(problem, previous, rng):
    """Random RIS phases, the best sub-bands under them, and one power for all who are wanted."""
    reflection = np.exp(2j * np.pi * rng.random(problem.channels.elements))
    wanted = np.flatnonzero(problem.priority)
    rows, bands = linear_sum_assignment(problem.gains(reflection)[wanted], maximize=True)
    shares = np.ones(len(rows)) / len(rows)
    return problem.scored(wanted[rows], bands, shares, reflection)
