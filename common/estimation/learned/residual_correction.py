"""Keeps a model-based estimate from being worse than least squares."""

import numpy as np
from scipy.linalg.lapack import zpotrf

from airfed.common.arrays import Complex, Mask, Real
from airfed.common.estimation.pilots import PilotScheme

FEWEST_ENTRIES = 8
"""With fewer, the residual is too small to show whether the model fits."""
MARGIN = 2.5
"""By how many of its deviations noise must be exceeded."""
MOST_MISSED = 0.3
"""In a small matrix that margin would hide a misfit as large as the noise, so it is capped."""


def guard(
    estimates: Complex, taps: Complex, sounding: PilotScheme, fitted: Real | float = 0.0
) -> Complex:
    """The estimates, plus what they leave of pilots with unit noise that noise cannot explain."""
    missed = residual_correction(taps - sounding.apply(estimates), fitted)
    return estimates + sounding.least_squares(missed)


def residual_correction(residual: Complex, fitted: Real | float = 0.0) -> Complex:
    """The part of a (..., rx, tx) residual that noise of unit variance cannot explain.

    Singular values above the noise's edge are kept, shrunk as is optimal for a low-rank signal
    (Gavish and Donoho, 2017). The rest share one James-Stein factor. Added to the estimate, this
    changes nothing where the model fits, and tends to the pilots themselves where it fails.
    `fitted` is how many entries' worth of noise the estimate has taken out of each matrix.
    """
    if residual.shape[-2] > residual.shape[-1]:
        return residual_correction(residual.mT, fitted).mT
    short, long = residual.shape[-2:]
    if short * long < FEWEST_ENTRIES:
        return residual
    edge, entries = (np.sqrt(short) + np.sqrt(long)) ** 2, short * long
    left = np.maximum(1 - np.asarray(fitted) / entries, 1 / entries)
    gram = residual @ residual.conj().mT / left[..., None, None]
    # The Cholesky factor is the cheap way to learn that no eigenvalue is above the edge.
    fits = _is_positive(edge * np.eye(short) - gram)
    fits &= np.linalg.trace(gram).real < _most_noise(entries)
    energy, modes = np.linalg.eigh(gram[~fits])
    strong = energy > edge
    above = np.maximum(energy, edge)
    low_rank = np.sqrt(np.maximum((above - short - long) ** 2 - 4 * entries, 0)) / above

    rank = strong.sum(-1, keepdims=True)
    noise = np.maximum((short - rank) * (long - rank), 1)
    rest = np.sum(energy * ~strong, -1, keepdims=True)
    diffuse = np.where(rest > _most_noise(noise), 1 - noise / np.maximum(rest, 1), 0)
    share = np.maximum(low_rank, diffuse)
    missed = np.zeros_like(residual)
    missed[~fits] = (modes * share[..., None, :]) @ (modes.conj().mT @ residual[~fits])
    return missed


def _most_noise(entries: Real | int) -> Real:
    most: Real = entries + np.minimum(MARGIN * np.sqrt(entries), MOST_MISSED * entries)
    return most


def _is_positive(matrices: Complex) -> Mask:
    failures = [zpotrf(one)[1] for one in matrices.reshape(-1, *matrices.shape[-2:])]
    positive: Mask = np.reshape(failures, matrices.shape[:-2]) == 0
    return positive
