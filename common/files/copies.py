"""Finding the samples that are copies of others, up to a complex factor."""

import numpy as np

from airfed.common.arrays import Complex, Mask, Real
from airfed.common.seeding import stream

PROBES = 8
"""Two samples that differ by 1e-5 of their norm agree on so many once in 200,000 times."""
TOLERANCE = 2e-6
"""Rounding to single precision moves a signature by about 3e-8, so many roundings fit in this."""


def normalized(samples: Complex) -> Complex:
    """Each of the first axis's entries at a norm of 1, whatever its power. Zeros stay."""
    parts = np.ascontiguousarray(samples, complex).reshape(len(samples), -1).view(float)
    peak = np.maximum(parts.max(1), -parts.min(1))[:, None]
    parts = parts / np.where(peak > 0, peak, 1)
    parts /= np.sqrt(np.maximum(np.vecdot(parts, parts), 1))[:, None]
    unit: Complex = parts.view(complex).reshape(samples.shape)
    return unit


def signatures(samples: Complex) -> Real:
    """(sample, probe): the magnitudes of fixed random projections, which no factor changes."""
    unit = normalized(samples).reshape(len(samples), -1, samples.shape[-1])
    rng = stream(0, "copies")
    rows, columns = (np.exp(2j * np.pi * rng.random((size, PROBES))) for size in unit.shape[1:])
    projected = (unit.reshape(-1, len(columns)) @ columns).reshape(len(unit), -1, PROBES)
    magnitudes: Real = np.abs((projected * rows).sum(1)).astype(np.float32)
    return magnitudes


def originals(signature: Real) -> Mask:
    """Which samples come first among their copies."""
    order, gap = np.argsort(signature[:, 0], kind="stable"), 1
    # In this order copies lie close together, though other samples may come between them.
    while len(near := np.flatnonzero(_apart(signature[order, 0], gap) <= TOLERANCE)):
        one, other = order[near], order[near + gap]
        same = np.abs(signature[one] - signature[other]).max(1) <= TOLERANCE
        order = order[~np.isin(order, np.maximum(one, other)[same])]
        gap = 1 if same.any() else gap + 1
    return np.isin(np.arange(len(signature)), order)


def _apart(ascending: Real, gap: int) -> Real:
    return ascending[gap:] - ascending[:-gap]
