"""Keeps a model-based estimate from being worse than least squares."""

import numpy as np

from airfed.common.arrays import Complex

FEWEST_ENTRIES = 8
"""With fewer, the residual is too small to show whether the model fits."""


def guard(pilots: Complex, estimates: Complex) -> Complex:
    """Add back the part of `pilots - estimates` that noise of unit variance cannot explain.

    Singular values of the residual above the noise's edge are kept, shrunk as is optimal for a
    low-rank signal (Gavish and Donoho, 2017). The rest share one James-Stein factor. Where the
    model fits, nothing is added; where it fails, the result tends to the pilots themselves.
    """
    if pilots.shape[-2] > pilots.shape[-1]:
        return guard(pilots.mT, estimates.mT).mT
    short, long = pilots.shape[-2:]
    if short * long < FEWEST_ENTRIES:
        return pilots
    residual = pilots - estimates
    energy, modes = np.linalg.eigh(residual @ residual.conj().mT)
    edge = (np.sqrt(short) + np.sqrt(long)) ** 2
    strong = energy > edge
    above = np.maximum(energy, edge)
    low_rank = np.sqrt(np.maximum((above - short - long) ** 2 - 4 * short * long, 0)) / above

    rank = strong.sum(-1, keepdims=True)
    noise = np.maximum((short - rank) * (long - rank), 1)
    rest = np.sum(energy * ~strong, -1, keepdims=True)
    diffuse = np.where(rest > noise + 2 * np.sqrt(noise), 1 - noise / np.maximum(rest, 1), 0)
    share = np.maximum(low_rank, diffuse)
    guarded: Complex = estimates + (modes * share[..., None, :]) @ (modes.conj().mT @ residual)
    return guarded
