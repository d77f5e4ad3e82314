"""A proved lower bound on the objective."""

import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.server.allocation.power import select
from airfed.server.allocation.problem import Problem, objective


def lower_bound(problem: Problem) -> float:
    """The objective if every device had its best sub-band, and a RIS of its own."""
    bands = np.arange(problem.channels.bands)
    gains = [
        _gain_ceilings(problem.pairs(np.full_like(bands, device), bands)).max()
        for device in range(problem.channels.devices)
    ]
    return objective(1, select(np.array(gains), problem.priority)[0])


def _gain_ceilings(pairs: Complex) -> Real:
    """For any d > 0 and unit-modulus v, |C v|^2 <= sum(d) lambda_max(C diag(1/d) C^H).

    It is tightest where d is the magnitude of C^H C v at the best v.
    """
    adjoint = pairs.conj().mT
    pull = adjoint @ np.linalg.eigh(pairs @ adjoint).eigenvectors[..., -1:]
    for _ in range(10):
        pull = adjoint @ (pairs @ np.exp(1j * np.angle(pull)))
    size = np.abs(pull).mT
    largest = size.max(-1, keepdims=True)
    weights = size / np.where(largest > 0, largest, 1) + 1e-9
    ceilings: Real = weights.sum((1, 2)) * np.linalg.eigvalsh(pairs / weights @ adjoint)[:, -1]
    return ceilings
