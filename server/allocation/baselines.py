"""Solvers that leave the RIS alone, and still choose devices, sub-bands and powers well."""

import numpy as np
from numpy.random import Generator

from airfed.server.allocation.blocks import for_reflection, project
from airfed.server.allocation.problem import Problem, Solution


def solve_random_ris(problem: Problem, previous: Solution | None, rng: Generator) -> Solution:
    reflection = np.exp(2j * np.pi * rng.random(problem.channels.elements))
    return for_reflection(problem, project(reflection, problem.settings.phase_bits))


def solve_no_ris(problem: Problem, previous: Solution | None, rng: Generator) -> Solution:
    return for_reflection(problem, np.zeros(problem.channels.elements, complex))
