"""Whether the numbers of a (sample, rx, tx) array behave as those axes would."""

import numpy as np

from airfed.common.arrays import Complex, Real, power
from airfed.common.files.copies import normalized, originals, signatures
from airfed.common.seeding import stream

EXAMINED = (512, 16, 32)
"""The corner of the array that is looked at. It takes about a tenth of a second."""
FEWEST_SAMPLES = 16
CORRELATED = 0.1
"""A squared correlation of neighbours, above chance. An array that sees ten paths shows this."""
SMOOTH, FADED = 0.97, 0.8
"""Subcarriers are correlated above the first with their neighbours, and below the second across
half the band. An array with a fixed line of sight, as in CDL-D, stays above both."""
SIGNIFICANT = 6.0
"""In standard errors. Independent slices stay below 4; higher would ask more often in vain."""


def doubt(array: Complex, *, placed: bool) -> str | None:
    """What speaks against these axes. `placed`: the file has a position for each sample."""
    corner = np.array(array[tuple(map(slice, EXAMINED))], complex)
    corner = corner[np.isfinite(corner).all((1, 2)) & corner.any((1, 2))]
    if not len(corner):
        # The reader then names what is wrong, unless only the first samples are empty.
        return "its first samples are empty" if np.any(np.abs(array[-1]) > 0) else None
    corner = normalized(corner[originals(signatures(corner))])
    if len(corner) < FEWEST_SAMPLES:
        return "it has too few different samples to tell"
    if not placed and _is_sequence(corner):
        return "neighbouring samples would be alike, as subcarriers or time steps are"
    sides = {"rx": corner, "tx": corner.swapaxes(1, 2)}
    sides = {name: side for name, side in sides.items() if side.shape[1] > 1}
    for name, side in sides.items():
        if not placed and _is_smooth(side):
            return f"the {name} antennas would vary as slowly as subcarriers do"
    loose = [name for name, side in sides.items() if not _is_array(side)]
    # White noise is the same however it is read, unless its "samples" are a large array.
    if len(loose) == len(sides) and not (len(array) <= 1024 and len(array).bit_count() == 1):
        return None
    return f"the {loose[0]} antennas would be unrelated, as users are" if loose else None


def _is_sequence(samples: Complex) -> bool:
    """Whether neighbours are correlated, or alike but for a phase, as measured packets are."""
    rows = samples.reshape(len(samples), -1)
    varying = normalized((rows - rows.mean(0)).T)
    correlation = power(np.vecdot(varying[:, :-1], varying[:, 1:])).mean()
    near, far = (
        np.median(1 - power(np.vecdot(rows[:-lag], rows[lag:]))) for lag in (1, len(rows) // 2)
    )
    return bool(correlation > CORRELATED + SIGNIFICANT / len(rows) or near < far / 2)


def _is_smooth(side: Complex) -> bool:
    """Whether the slices along axis 1 change slowly but surely, in the same way in all samples."""
    near, far = (
        abs(np.vdot(*normalized(np.stack([side[:, :-lag], side[:, lag:]]))))
        for lag in (1, side.shape[1] // 2)
    )
    return bool(near > SMOOTH and far < FADED)


def _is_array(side: Complex) -> bool:
    """Whether the slices along axis 1 belong together more than those of different samples."""
    # What all samples share, such as a fixed line of sight, would survive the mixing.
    slices = normalized((side - side.mean(0)).reshape(-1, side.shape[2])).reshape(side.shape)
    rng, (samples, antennas, _) = stream(0, "axes"), side.shape
    drawn = np.argsort(rng.random((samples, antennas)), axis=0)
    own, mixed = _structure(slices), _structure(slices[drawn, np.arange(antennas)])
    error = np.sqrt((own.var(1) + mixed.var(1)) / samples)
    # A measure that is the same for every sample differs by rounding alone.
    least = SIGNIFICANT * error + 1e-6 * mixed.mean(1)
    return bool(np.any(own.mean(1) - mixed.mean(1) > least))


def _structure(samples: Complex) -> Real:
    """(measure, sample): how few its beams are, how low its rank, and how like the others it is."""
    rows = samples.reshape(len(samples), -1)
    overlaps = power(rows @ rows.conj().T)
    return np.stack(
        [
            (power(np.fft.fft2(samples)) ** 2).sum((1, 2)),
            power(samples @ samples.conj().mT).sum((1, 2)),
            overlaps.sum(1) - overlaps.diagonal(),
        ]
    )
