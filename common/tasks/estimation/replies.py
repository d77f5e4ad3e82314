"""What no honest user of the estimation task can send."""

import math
import re
from collections.abc import Sequence

import numpy as np

from airfed.common.arrays import Arrays, Complex
from airfed.common.tasks.base import Sums

COVARIANCE = re.compile(r"(rx|tx)(\d+)|full")


class ReplyChecks:
    def check_sums(self, sums: Sums) -> None:
        if min(sums.values()) < 0:
            raise ValueError("scores that are negative")
        if sums.get("nmse", 0) > 1e6 * sums["count"]:
            raise FloatingPointError("scores that are absurdly large")

    def check_statistics(self, arrays: Arrays, shape: Sequence[int]) -> None:
        """`shape` is that of a channel, which fixes the size of its covariances."""
        for name, array in arrays.items():
            if match := COVARIANCE.fullmatch(name):
                side, group = match.groups()
                if side and not {f"rx{group}", f"tx{group}"} <= arrays.keys():
                    raise ValueError(f"{name} without the other side's covariance")
                size = {"rx": shape[0], "tx": shape[-1], None: math.prod(shape)}[side]
                if array.shape != (size, size) or not _is_covariance(array.astype(complex)):
                    raise ValueError(f"{name} is no covariance of size {size}")


def _is_covariance(matrix: Complex) -> bool:
    """Hermitian, and positive semidefinite to single precision."""
    slack = 1e-5 * np.trace(matrix).real
    try:
        np.linalg.cholesky(matrix + slack * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return bool(np.abs(matrix - matrix.conj().T).max() <= slack)
