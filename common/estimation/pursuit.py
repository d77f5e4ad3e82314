"""Finding a channel's paths off the grid: peaks of the residual, then Gauss-Newton steps.

Pilots here are divided by the noise deviation, so energies are in units of the noise variance.
A path's atom is the outer product of the two arrays' responses. Pilots are (snapshot, rx, tx):
the snapshots, such as a channel's delay taps, share the paths' directions but not their gains.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from airfed.common.arrays import Complex, Index, Real, power
from airfed.common.estimation.antennas import OVERSAMPLING, LinearArray

SIDE_LOBE = 0.1
"""Peaks below this share of the strongest may be its side lobes, which stand at -13 dB."""
MOST_SNAPSHOTS = 8


@dataclass(frozen=True)
class Effort:
    """How a pursuit spends its time."""

    max_paths: int
    peaks_per_stage: int
    steps_per_stage: int
    final_steps: int
    false_alarms: float
    """The expected number of paths found in pure noise, roughly."""
    prunes: bool = False
    """Whether a path is dropped once the others can stand in for it."""
    least_gain: float = 0.05
    """Refinement stops when a step promises to explain less energy than this."""


@dataclass(frozen=True)
class Fit:
    """The least-squares fit of paths at given frequencies."""

    frequencies: Real
    """(2, path): at the receiver and at the transmitter."""
    gains: Complex
    """(snapshot, path)."""
    rx: Complex
    """(2 path, port): responses, then slopes, as the pilots see them. Likewise `tx`."""
    tx: Complex
    gram: Complex
    """Of the atoms, their rx slopes and their tx slopes, in that order."""
    correlation: Complex
    """Of each snapshot with each of those."""
    inverse: Complex
    """Of the atoms' block of `gram`."""
    explained: float

    @property
    def paths(self) -> int:
        return len(self.inverse)

    @property
    def leftover(self) -> Complex:
        """(snapshot, 2 path): the residual's correlation with the slopes."""
        paths = self.paths
        return self.correlation[:, paths:] - self.gains @ self.gram[paths:, :paths].T

    @property
    def evidence(self) -> Real:
        """(snapshot, path): what the fit would lose without the path."""
        return power(self.gains) / self.inverse.diagonal().real

    @property
    def occupancy(self) -> Real:
        """(snapshot,) from 0, where the paths explain no more than they would of noise, to 1."""
        chance = self.paths + 3 * math.sqrt(self.paths) + 1
        explained = np.vecdot(self.correlation[:, : self.paths], self.gains).real
        occupancy: Real = 1 - chance / np.maximum(explained, chance)
        return occupancy

    def channel(self, tx: LinearArray | None = None) -> Complex:
        """(snapshot, rx, tx) as the pilots see it, or else at the antennas of `tx`."""
        leaving = tx.response(self.frequencies[1]) if tx else self.tx[: self.paths]
        return (self.rx[: self.paths].T * self.gains[:, None]) @ leaving


def normal_equations(pilots: Any, rx: Any, tx: Any) -> tuple[Any, Any]:
    """The Gram matrix of atoms and slopes, and their correlation with the (..., rx, tx) pilots.

    `rx` and `tx` come from `LinearArray.response_and_slope`, as arrays or as tensors.
    """
    at_rx, at_tx = atom_factors(rx.shape[-2] // 2)
    rx_conj, tx_conj = rx.conj(), tx.conj()
    gram = (rx_conj @ rx.mT)[..., at_rx[:, None], at_rx]
    gram = gram * (tx_conj @ tx.mT)[..., at_tx[:, None], at_tx]
    return gram, ((rx_conj @ pilots) @ tx_conj.mT)[..., at_rx, at_tx]


@cache
def atom_factors(paths: int) -> tuple[Index, Index]:
    """The rows of `response_and_slope` that make up the atoms, rx slopes and tx slopes."""
    own = np.arange(paths)
    return np.concatenate([own, own + paths, own]), np.concatenate([own, own, own + paths])


@dataclass(frozen=True)
class PathFinder:
    """Greedy pursuit for one pair of arrays."""

    rx: LinearArray
    tx: LinearArray
    effort: Effort

    def __call__(self, pilots: Complex, start: Real | None = None) -> Fit:
        """Fit one sample, from the frequencies `start`. If no peak stands out, there is no path."""
        if len(pilots) == 1:
            return self._search(pilots, start)
        return self.fit(pilots, self._search(_principal(pilots), start).frequencies)

    def fit(self, pilots: Complex, frequencies: Real) -> Fit:
        paths = frequencies.shape[1]
        rx = self.rx.mix(self.rx.response_and_slope(frequencies[0]))
        tx = self.tx.mix(self.tx.response_and_slope(frequencies[1]))
        gram, correlation = normal_equations(pilots, rx, tx)
        # A prior as wide as the whole signal keeps two paths that meet from growing without end.
        ridge = 1 / (np.vdot(pilots, pilots).real + 1)
        inverse = np.linalg.inv(gram[:paths, :paths] + ridge * np.eye(paths))
        gains = correlation[:, :paths] @ inverse.T
        explained = np.vdot(correlation[:, :paths], gains).real
        return Fit(frequencies, gains, rx, tx, gram, correlation, inverse, explained)

    def _search(self, pilots: Complex, start: Real | None) -> Fit:
        effort, rx_beams, tx_beams = self.effort, self.rx.beams, self.tx.beams
        most = max(1, min(effort.max_paths, pilots[0].size // 2))
        threshold = _threshold(len(pilots), self.rx.size * self.tx.size, effort.false_alarms)
        beams = rx_beams @ (pilots.astype(np.complex64) @ tx_beams.T)
        frequencies, residual = np.empty((2, 0)) if start is None else start, beams
        fit, found = None, [] if frequencies.size else self._peaks(beams, most, threshold)
        for _ in range(most):
            if not (found or (fit is None and frequencies.size)):
                break
            frequencies = np.concatenate([frequencies, np.reshape(found, (-1, 2)).T], 1)
            fit = self._refine(pilots, self.fit(pilots, frequencies), effort.steps_per_stage)
            frequencies, paths = fit.frequencies, fit.paths
            arriving = (fit.rx[:paths].T * fit.gains[:, None]).astype(np.complex64)
            leaving = fit.tx[:paths].astype(np.complex64) @ tx_beams.T
            residual = beams - (rx_beams @ arriving) @ leaving
            found = self._peaks(residual, most - paths, threshold)
        if fit is None:
            return self.fit(pilots, frequencies)
        fit = self._refine(pilots, fit, effort.final_steps)
        return self._prune(pilots, fit, threshold) if effort.prunes else fit

    def _prune(self, pilots: Complex, fit: Fit, threshold: float) -> Fit:
        """Drop the least needed path for as long as the others, moved, explain nearly as much."""
        while fit.paths > 1:
            evidence = fit.evidence.sum(0)
            if evidence.min() > 2 * threshold:
                break
            fewer = self.fit(pilots, np.delete(fit.frequencies, evidence.argmin(), 1))
            fewer = self._refine(pilots, fewer, self.effort.final_steps)
            if fewer.explained < fit.explained - 0.7 * threshold:
                break
            fit = fewer
        return fit

    def _peaks(self, beams: Complex, room: int, floor: float) -> list[tuple[float, float]]:
        """The frequencies of the strongest separate peaks that stand above `floor`."""
        found: list[tuple[float, float]] = []
        magnitude = np.abs(beams[0]) if len(beams) == 1 else np.sqrt(power(beams).sum(0))
        unclaimed, floor = magnitude.copy(), math.sqrt(floor)
        while len(found) < min(room, self.effort.peaks_per_stage):
            row, column = divmod(int(unclaimed.argmax()), magnitude.shape[1])
            height = float(unclaimed[row, column])
            if not height > floor:
                break
            floor = max(floor, math.sqrt(SIDE_LOBE) * height)
            found.append(
                (
                    _vertex(self.rx.grid, magnitude[:, column], row),
                    _vertex(self.tx.grid, magnitude[row], column),
                )
            )
            unclaimed[
                _main_lobe(row, len(magnitude))[:, None], _main_lobe(column, len(magnitude.T))
            ] = 0
        return found

    def _refine(self, pilots: Complex, fit: Fit, steps: int) -> Fit:
        """Levenberg-Marquardt on all frequencies at once, with the gains projected out."""
        paths, damping = fit.paths, 1e-4
        apertures = np.array([[self.rx.aperture], [self.tx.aperture]])
        for _ in range(steps):
            gains, cross = np.concatenate([fit.gains, fit.gains], 1), fit.gram[paths:, :paths]
            slopes = fit.gram[paths:, paths:] - cross @ fit.inverse @ cross.conj().T
            curvature = (slopes * (gains.conj().T @ gains)).real
            curvature += np.diag(damping * curvature.diagonal() + 1)
            gradient = np.vecdot(gains.T, fit.leftover.T).real
            step = np.linalg.solve(curvature, gradient)
            if step @ gradient < self.effort.least_gain:
                break
            moved = fit.frequencies + step.reshape(2, paths).clip(-1, 1) / apertures
            trial = self.fit(pilots, moved)
            if trial.explained > fit.explained:
                fit, damping = trial, damping / 10
            else:
                damping = max(30 * damping, 0.03)
        return fit


def _principal(pilots: Complex) -> Complex:
    """The few orthonormal mixtures of the snapshots that hold more than noise."""
    rows = pilots.reshape(len(pilots), -1)
    energy, modes = np.linalg.eigh(rows @ rows.conj().T)
    edge = (math.sqrt(len(rows)) + math.sqrt(rows.shape[1])) ** 2
    kept = min(max(int(np.sum(energy > edge)), 1), MOST_SNAPSHOTS)
    mixtures: Complex = (modes[:, -kept:].conj().T @ rows).reshape(-1, *pilots.shape[1:])
    return mixtures


@cache
def _threshold(snapshots: int, beams: int, false_alarms: float) -> float:
    """The energy that noise reaches so often. Searching between the beams adds a factor near e."""
    return float(gammainccinv(snapshots, false_alarms / (math.e * beams)))


def _vertex(grid: Real, heights: Real, peak: int) -> float:
    """Where a parabola through the magnitudes around `peak` is highest."""
    if not 0 < peak < len(grid) - 1:
        return float(grid[peak])
    left, middle, right = heights[peak - 1 : peak + 2].tolist()
    bend = 2 * middle - left - right
    shift = min(max((right - left) / (2 * bend), -0.5), 0.5) if bend > 0 else 0.0
    return float(grid[peak] + shift * (grid[1] - grid[0]))


@cache
def _main_lobe(peak: int, points: int) -> Index:
    """The grid points within one beam width of `peak`, around the ends too."""
    distance = (np.arange(points) - peak + OVERSAMPLING) % max(points - 1, 1)
    return np.flatnonzero(distance <= 2 * OVERSAMPLING)
