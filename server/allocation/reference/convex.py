"""What the solvers written in CVXPY share: DC programming for a matrix of rank one."""

# CVXPY does not declare its atoms to type checkers.
# mypy: disable-error-code="attr-defined"

import warnings
from collections.abc import Callable
from typing import Any, cast

import cvxpy as cp
import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.common.errors import BadInput
from airfed.server.allocation.problem import Problem

MOST_ELEMENTS = 256
MOST_PAIRS = 20_000
"""Beyond these sizes one convex program is too slow to use in a run."""
# The paper gives no limits on iterations. Each bounds the time of a loop that does not settle.
DC_STEPS = 10
SCS_INTERRUPTED = -5
RANK_TOLERANCE = 1e-3


def refuse_large(problem: Problem) -> None:
    """A semidefinite step costs the cube of the RIS's size, thousands of times over."""
    elements, pairs = problem.channels.elements, problem.channels.devices * problem.channels.bands
    if elements > MOST_ELEMENTS or pairs > MOST_PAIRS:
        raise BadInput(
            f"allocation.solver: this one takes up to {MOST_ELEMENTS} RIS elements and "
            f"{MOST_PAIRS:,} (device, sub-band) pairs, not {elements} and {pairs:,}. Use fast."
        )


def solve(program: cp.Problem, *, large: bool = False) -> float:
    """By interior points; by SCS for a large cone, where it is far quicker, or if they stall."""
    run: Callable[..., Any] = program.solve
    with warnings.catch_warnings():
        # Every answer is scored under the exact objective afterwards.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        if not large:
            try:
                return float(run(solver=cp.CLARABEL, max_threads=1))
            except cp.SolverError:
                pass
        options = {"eps": 1e-4, "max_iters": 5000}
        data, chain, inverse = program.get_problem_data(cp.SCS, solver_opts=options)
        answer = chain.solve_via_data(program, data, warm_start=True, solver_opts=options)
        # SCS takes Ctrl-C for itself, and CVXPY would then report a failure.
        if answer["info"]["status_val"] == SCS_INTERRUPTED:
            raise KeyboardInterrupt
        program.unpack_results(answer, chain, inverse)
        return float(cast(float, program.value))


class RankOne:
    """Minimizes a convex cost of the gains |C x|^2, with x lifted to the matrix X = x x^H.

    x has entries of unit modulus, or else unit norm. The penalty tr X - lambda_max(X) is
    linearized at the last X, and doubled until X has rank one. The cost should be of order 1.
    """

    def __init__(
        self,
        terms: int,
        size: int,
        cost: Callable[[cp.Expression], cp.Expression],
        *,
        unit_modulus: bool,
    ) -> None:
        self._unit_modulus, self._size = unit_modulus, size
        # The outer product of [Re x, Im x], which CVXPY handles faster than a Hermitian matrix.
        self._lifted = cp.Variable((2 * size, 2 * size), PSD=True)
        self._forms = cp.Parameter((terms, 4 * size**2))
        self._reward = cp.Parameter(4 * size**2)
        gains, flat = cp.Variable(terms), cp.vec(self._lifted, order="C")
        diagonal = cp.diag(self._lifted)[:size] + cp.diag(self._lifted)[size:]
        self._trace = size if unit_modulus else 1
        self._program = cp.Problem(
            cp.Minimize(self._trace * cost(gains) - self._reward @ flat),
            [gains == self._forms @ flat, (diagonal if unit_modulus else cp.sum(diagonal)) == 1],
        )

    def minimize(self, matrices: Complex) -> Complex:
        """x for the (term, row, size) matrices C, starting from the plain relaxation."""
        self._forms.value = _real_form(matrices.conj().mT @ matrices)
        self._reward.value = np.zeros(self._reward.shape)
        for step in range(DC_STEPS):
            solve(self._program, large=self._unit_modulus)
            top, bottom = np.vsplit(np.asarray(self._lifted.value), 2)
            size = self._size
            lifted = top[:, :size] + bottom[:, size:] + 1j * (bottom[:, :size] - top[:, size:])
            values, vectors = np.linalg.eigh(lifted)
            leading: Complex = vectors[:, -1]
            if values[-1] > self._trace * (1 - RANK_TOLERANCE):
                break
            # A mix of eigenvectors that tie for the lead leaves the saddle that symmetry makes.
            tied = values >= values[-1] * (1 if step else 0.9)
            point = vectors[:, tied].sum(1) / np.sqrt(tied.sum())
            self._reward.value = 2**step * _real_form(np.outer(point, point.conj()))
        if self._unit_modulus:
            leading = np.exp(1j * (np.angle(leading) - np.angle(leading[-1])))
        return leading


def _real_form(hermitian: Complex) -> Real:
    """Flat coefficients that give tr(hermitian X) from the real lifted matrix."""
    form = np.block([[hermitian.real, -hermitian.imag], [hermitian.imag, hermitian.real]])
    return form.reshape(*form.shape[:-2], -1)
