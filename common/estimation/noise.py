"""The noise variance of pilots that come without one."""

from functools import cache

import numpy as np

from airfed.common.arrays import Complex, Real, complex_normal, power
from airfed.common.seeding import stream

QUIET_SHARE = 0.25


def estimate_noise_var(pilots: Complex) -> Real:
    """For each (rx, tx) sample, from the part of it that the channel leaves empty.

    That is the weakest singular values if the channel has low rank, whatever the array's
    errors, and the weakest beams if it is sparse in angle. Signal can only raise either
    figure, so the lower is taken. A channel that fills every dimension cannot be told from noise.
    """
    levels = _levels(pilots) / _noise_levels(*pilots.shape[1:])[:, None]
    # Pilots with no noise at all are given as much as single precision has.
    noise_var: Real = np.maximum(levels.min(0), 1e-14 * power(pilots).mean((1, 2)))
    return noise_var


def _levels(pilots: Complex) -> Real:
    _, rows, columns = pilots.shape
    window = np.outer(*(np.hanning(size + 2)[1:-1] for size in (rows, columns)))
    beams = power(np.fft.fft2(pilots * window)).reshape(len(pilots), -1)
    modes = np.linalg.svd(pilots, compute_uv=False) ** 2
    return np.array([np.quantile(beams, QUIET_SHARE, axis=1), np.median(modes, axis=1)])


@cache
def _noise_levels(rows: int, columns: int) -> Real:
    """What `_levels` gives on average for noise of unit variance."""
    draws = max(2, 2**16 // (rows * columns))
    levels: Real = _levels(complex_normal(stream(0, "noise levels"), (draws, rows, columns))).mean(
        1
    )
    return levels
