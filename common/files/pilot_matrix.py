"""A user's own matrix of pilots."""

from pathlib import Path

import numpy as np

from airfed.common.arrays import Complex, power
from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile

ENERGIES = (0.01, 1e4)
"""Of a pilot, where the built-in ones have 1: the range that the estimators' scaling allows."""
MOST_CONDITION = 1e4
"""Beyond it, single precision cannot undo the matrix."""


def read_pilot_matrix(path: Path) -> Complex:
    """F of the pilots H F + N, as (tx, pilot)."""
    file = ArrayFile(path)
    if len(file.arrays) != 1:
        raise BadInput(f"data.pilot_file: {path} must hold one array, and has {len(file.arrays)}.")
    matrix = file[next(iter(file.arrays))].astype(complex)
    where = f"data.pilot_file: the matrix {matrix.shape} in {path}"
    if matrix.ndim != 2 or not 2 <= matrix.shape[1] <= len(matrix) <= 1024:
        raise BadInput(f"{where} must be (tx, pilot), with from 2 pilots to as many as antennas.")
    if not np.isfinite(matrix).all() or not np.linalg.cond(matrix) < MOST_CONDITION:
        raise BadInput(f"{where} must be finite, and no pilot may be a mixture of the others.")
    if not ENERGIES[0] <= (energy := power(matrix).sum(0).mean()) <= ENERGIES[1]:
        raise BadInput(f"{where} has an energy of {energy:.3g} a pilot. Scale it to about 1.")
    return matrix
