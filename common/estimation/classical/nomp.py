"""NOMP, the strongest estimator that needs no training."""

from dataclasses import replace

import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.common.estimation.paths.cascade import CascadeModel
from airfed.common.estimation.paths.fit import Fit
from airfed.common.estimation.paths.pursuit import Effort, PathFinder
from airfed.common.estimation.pilots import PLAIN, PilotScheme, from_taps, per_sample, to_taps
from airfed.common.radio.antennas import LinearArray

EFFORT = Effort(
    max_paths=16, peaks_per_stage=1, steps_per_stage=3, final_steps=8, false_alarms=0.01
)
"""One path a stage, as NOMP is defined. The rest is chosen by hand, for accuracy before time."""
CASCADE_EFFORT = replace(EFFORT, max_paths=36)
"""A cascade has a path for each pair of paths of its two links."""
RICH_EFFORT = replace(EFFORT, max_paths=96, hurries=True)
"""Chosen by hand: more paths gain at high SNR, and time grows with their cube."""
MOST_RICH_ENTRIES = 1024
"""Chosen by hand: on larger channels, so many paths would take most of a run's time."""


def nomp(
    pilots: Complex,
    noise_var: Real,
    tx: LinearArray | None = None,
    sounding: PilotScheme = PLAIN,
    *,
    few_paths: bool = False,
) -> Complex:
    """Newtonized orthogonal matching pursuit on (sample, subcarrier, rx, pilot) pilots.

    Paths are added one at a time and refined jointly, until the residual has no peak that
    noise would reach in more than 1% of samples. Subcarriers share the paths' directions, and
    delay taps that hold only noise are dropped. `tx` is the array to assume; ideal if None.
    Unless the channel is known to have `few_paths`, a small one may be given very many.
    """
    antennas = pilots.shape[-1] if sounding.precoder is None else len(sounding.precoder)
    tx = replace(tx or LinearArray.ideal(antennas), mixer=sounding.precoder)
    deviation = per_sample(np.sqrt(noise_var), pilots)
    taps = to_taps(pilots / deviation)
    if sounding.patterns is None:
        rich = not few_paths and pilots[0, 0].size <= MOST_RICH_ENTRIES
        find = PathFinder(LinearArray.ideal(pilots.shape[-2]), tx, RICH_EFFORT if rich else EFFORT)
        estimates = [_occupied(find(sample), tx) for sample in taps]
    else:
        surface = CascadeModel(sounding.patterns)
        estimates = [_through(surface, sample, tx) for sample in taps]
    channels: Complex = from_taps(np.array(estimates)) * deviation
    return channels


def _occupied(fit: Fit, tx: LinearArray) -> Complex:
    taps = fit.channel(tx)
    return taps * (fit.occupancy > 0)[:, None, None] if len(taps) > 1 else taps


def _through(surface: CascadeModel, pilots: Complex, tx: LinearArray) -> Complex:
    cascade = PathFinder(surface.array, tx, CASCADE_EFFORT)(surface.cascade_pilots(pilots))
    find = PathFinder(LinearArray.ideal(1), tx, EFFORT)
    direct = find(surface.direct_pilots(pilots, cascade.channel()))
    channel: Complex = surface.join(direct.channel(tx), cascade.channel(tx))
    return channel
