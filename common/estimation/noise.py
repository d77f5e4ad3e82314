"""The noise variance of pilots that come without one."""

from functools import cache

import numpy as np

from airfed.common.arrays import Complex, Real, complex_normal, power
from airfed.common.estimation.pilots import mean_power
from airfed.common.seeding import stream

QUIET_SHARE = 0.25
SNRS = np.geomspace(0.1, 1e8, 181)
ROUNDING = 1e-14
"""Pilots with no noise at all are given as much as single precision has."""


def estimate_noise_var(pilots: Complex) -> Real:
    """For each (subcarrier, rx, tx) sample, from the part of it that the channel leaves empty.

    That is the weakest singular values if the channel has low rank, whatever the array's
    errors, and the weakest beams and taps if it is sparse in angle or delay. Signal can only raise
    either figure, so the lower is taken. A channel that fills every dimension looks like noise.
    """
    levels = _levels(pilots) / _noise_levels(*pilots.shape[1:])[:, None]
    noise_var: Real = np.maximum(levels.min(0), ROUNDING * mean_power(pilots))
    return noise_var


def noise_under_spectrum(powers: Real, levels: Real) -> Real:
    """From (sample, mode) powers, whose signal is known to be spread as `levels`, with mean 1.

    Too high a figure would erase signal, and too low a one only leaves some noise in. So of the
    SNRs that are nearly the most likely, the highest is taken.
    """
    totals = SNRS[:, None] * levels + 1
    noise = powers @ (1 / totals).T / len(levels)
    surprise = len(levels) * np.log(noise) + np.log(totals).sum(1)
    likely = surprise <= surprise.min(1, keepdims=True) + 0.5
    lowest: Real = np.where(likely, noise, np.inf).min(1)
    return lowest


def _levels(pilots: Complex) -> Real:
    across, rows, columns = (np.hanning(size + 2)[1:-1] for size in pilots.shape[1:])
    window = across[:, None, None] * np.outer(rows, columns)
    beams = power(np.fft.fftn(pilots * window, axes=(1, 2, 3))).reshape(len(pilots), -1)
    modes = np.linalg.svd(pilots, compute_uv=False).reshape(len(pilots), -1) ** 2
    return np.array([np.quantile(beams, QUIET_SHARE, axis=1), np.median(modes, axis=1)])


@cache
def _noise_levels(*shape: int) -> Real:
    """What `_levels` gives on average for noise of unit variance."""
    draws = max(2, 2**16 // int(np.prod(shape)))
    levels: Real = _levels(complex_normal(stream(0, "noise levels"), (draws, *shape))).mean(1)
    return levels
