"""NOMP, the strongest estimator that needs no training."""

import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.common.estimation.antennas import LinearArray
from airfed.common.estimation.pursuit import Effort, PathFinder

NOMP_EFFORT = Effort(
    max_paths=16, peaks_per_stage=1, steps_per_stage=3, final_steps=8, false_alarms=0.01
)


def nomp(pilots: Complex, noise_var: Real, tx: LinearArray | None = None) -> Complex:
    """Newtonized orthogonal matching pursuit on (sample, rx, tx) pilots.

    Paths are added one at a time and refined jointly, until the residual has no peak that
    noise would reach in more than 1% of samples. `tx` is the array to assume; ideal if None.
    """
    _, rows, columns = pilots.shape
    find = PathFinder(LinearArray.ideal(rows), tx or LinearArray.ideal(columns), NOMP_EFFORT)
    deviation = np.sqrt(noise_var)[:, None, None]
    estimates: Complex = (
        np.array([find(sample).channel() for sample in pilots / deviation]) * deviation
    )
    return estimates
