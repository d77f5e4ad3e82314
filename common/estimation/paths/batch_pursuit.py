"""Finding the paths of many samples at once, in few passes.

A pass fits all unfinished samples together, in single precision. A sample whose frequencies have
nearly settled then drops a path that it does not need, takes on several new ones, or is done.
The result need not be exact: the Wiener filter that follows has the paths' slopes to correct it.
"""

import numpy as np

from airfed.common.arrays import Complex, Index, Mask, Real
from airfed.common.estimation.paths.fit import Fit
from airfed.common.estimation.paths.peaks import Spectrum, principal
from airfed.common.radio.antennas import LinearArray

FALSE_ALARMS = 0.1
"""Chosen by hand, ten times NOMP's, since the Wiener filter shrinks a doubtful path."""
PEAKS_A_PASS = 4
"""Chosen by hand: more save passes, and add more paths that must be dropped again."""
MOST_PASSES = 24
"""Chosen by hand: it bounds the time of a sample that does not settle."""
SETTLED = 2.0
"""A step that promises less energy than this is the last one..."""
SETTLED_SHARE = 0.3
"""...as is one that promises less than this share of the signal that is still unexplained."""
NEEDED = 0.7
"""A path must be worth this share of the threshold for a peak."""
SAFE_STEP = 0.05
"""Chosen by hand: the largest last step, times the aperture, that is taken unchecked."""


def find_paths(
    pilots: Complex, rx: LinearArray, tx: LinearArray, max_paths: int
) -> tuple[Real, Mask]:
    """(sample, 2, path) frequencies, and which are in use, of (sample, snapshot, rx, tx) pilots."""
    search = _Search(pilots.astype(np.complex64), rx.single, tx.single, max_paths)
    active = np.flatnonzero(search.count)
    for remaining in reversed(range(MOST_PASSES)):
        if not len(active):
            break
        active = active[search.advance(active, last=not remaining)]
    paths = max(1, search.count.max())
    frequencies = (search.base + search.step)[..., :paths].astype(float)
    return frequencies, np.arange(paths) < search.count[:, None]


def unknowns(live: Mask, pilots: Complex) -> Real:
    """Of each sample's paths, in complex numbers: a gain a snapshot, and the real frequencies."""
    counts: Real = live.sum(1) * (pilots.shape[1] + (1 if pilots.shape[2] > 1 else 0.5))
    return counts


class _Search:
    """Each sample's first `count` paths are tried next at `base` + `step`."""

    def __init__(self, pilots: Complex, rx: LinearArray, tx: LinearArray, max_paths: int) -> None:
        each = [principal(sample) for sample in pilots]
        self.spectra = [Spectrum(sample, rx, tx, FALSE_ALARMS) for sample in each]
        self.noise = np.array([sample.size for sample in each])
        if pilots.shape[1] > 1:
            pilots = np.zeros_like(pilots[:, : max(map(len, each))])
            for padded, sample in zip(pilots, each, strict=True):
                padded[: len(sample)] = sample
        self.pilots, self.arrays, self.snapshots = pilots, (rx, tx), list(map(len, each))
        rows = pilots.reshape(len(pilots), -1).astype(complex)
        self.energy = np.vecdot(rows, rows).real
        self.most = max(1, min(max_paths, pilots[0, 0].size // 2))
        self.base, self.step = np.zeros((2, len(pilots), 2, self.most), np.float32)
        self.count = np.zeros(len(pilots), int)
        self.explained, self.damping = np.zeros(len(pilots)), np.full(len(pilots), 1e-4)
        self.apertures = np.array([[rx.aperture], [tx.aperture]])
        for row, spectrum in enumerate(self.spectra):
            self._add(row, spectrum.peaks(min(self.most, PEAKS_A_PASS)))

    def advance(self, active: Index, *, last: bool) -> Mask:
        """One pass over these samples. Returns which of them need another."""
        paths, energy = self.count[active].max(), self.energy[active]
        at = active, slice(None), slice(paths)
        live = np.arange(paths) < self.count[active, None]
        pilots = self.pilots if len(active) == len(self.pilots) else self.pilots[active]
        fit = Fit.of(pilots, self.arrays, self.base[at] + self.step[at], energy, live)
        # Single precision blurs the energies by a share of the whole.
        better = fit.explained > self.explained[active] - 1e-6 * energy
        damping = self.damping[active]
        self.damping[active] = damping = np.where(better, damping / 10, 30 * damping + 0.03)
        step, promised = fit.step(damping[:, None, None])
        kept = better[:, None, None]
        self.base[at] = np.where(kept, fit.frequencies, self.base[at])
        self.step[at] = np.where(kept, step / self.apertures, self.step[at] / 4)
        self.explained[active] = np.where(better, fit.explained, self.explained[active])

        unexplained = energy * (1 - 2e-6) - fit.explained - self.noise[active]
        going: Mask = ~(better & (promised < np.maximum(SETTLED, SETTLED_SHARE * unexplained)))
        if last:
            going[:] = False
        elif not going.all():
            evidence = np.where(live, fit.evidence.sum(1), np.inf)
            for row in np.flatnonzero(~going).tolist():
                going[row] = self._revise(active[row], fit, row, evidence[row], promised[row])
        # No pass will check a finished sample's last step.
        unsafe = ~going & ~(better & (np.abs(step).max((1, 2)) < SAFE_STEP))
        self.step[active[unsafe]] = 0
        return going

    def _revise(self, sample: int, fit: Fit, row: int, evidence: Real, promised: float) -> bool:
        """Drop a settled sample's path, or add some. Returns whether it needs another pass."""
        count, spectrum, weakest = self.count[sample], self.spectra[sample], evidence.argmin()
        found: Real = np.empty((2, 0))
        if room := min(self.most - count, PEAKS_A_PASS):
            gains = fit.gains[row, : self.snapshots[sample], :count]
            paths = gains, fit.rx[row, :count], fit.tx[row, :count]
            found = spectrum.peaks(room, paths, promised)
        if spare := count > 1 and evidence[weakest] < NEEDED * spectrum.threshold:
            self.count[sample], self.explained[sample] = count - 1, 0
            self.base[sample, :, weakest] = self.base[sample, :, count - 1]
            self.step[sample] = 0
        self._add(sample, found)
        return bool(spare or found.size or (room and promised > SETTLED))

    def _add(self, sample: int, found: Real) -> None:
        new = slice(self.count[sample], self.count[sample] + found.shape[1])
        self.base[sample, :, new], self.step[sample, :, new] = found, 0
        self.count[sample] = new.stop
