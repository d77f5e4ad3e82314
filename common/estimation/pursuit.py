"""Finding a channel's paths off the grid: peaks of the residual, then Gauss-Newton steps.

Pilots here are divided by the noise deviation, so energies are in units of the noise variance.
A path's atom is the outer product of the two arrays' responses.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from airfed.common.arrays import Complex, Index, Real, power
from airfed.common.estimation.antennas import LinearArray

OVERSAMPLING = 2
SIDE_LOBE = 0.1
"""Peaks below this share of the strongest may be its side lobes, which stand at -13 dB."""


@dataclass(frozen=True)
class Effort:
    """How a pursuit spends its time."""

    max_paths: int
    peaks_per_stage: int
    steps_per_stage: int
    final_steps: int
    false_alarms: float
    """The expected number of paths found in pure noise, roughly."""


@dataclass(frozen=True)
class Fit:
    """The least-squares fit of paths at given frequencies."""

    frequencies: Real
    """(2, path): at the receiver and at the transmitter."""
    gains: Complex
    rx_responses: Complex
    tx_responses: Complex
    gram: Complex
    """Of the atoms, their rx slopes and their tx slopes, in that order."""
    leftover: Complex
    """The residual's correlation with each of those."""
    inverse: Complex
    """Of the atoms' block of `gram`."""
    explained: float

    def channel(self) -> Complex:
        return (self.rx_responses.T * self.gains) @ self.tx_responses


def normal_equations(pilots: Any, rx: Any, tx: Any) -> tuple[Any, Any]:
    """The Gram matrix of atoms and slopes, and their correlation with the (..., rx, tx) pilots.

    `rx` and `tx` come from `LinearArray.response_and_slope`, as arrays or as tensors.
    """
    at_rx, at_tx = atom_factors(rx.shape[-2] // 2)
    rx_conj, tx_conj = rx.conj(), tx.conj()
    gram = (rx_conj @ rx.mT)[..., at_rx[:, None], at_rx]
    gram = gram * (tx_conj @ tx.mT)[..., at_tx[:, None], at_tx]
    return gram, (rx_conj @ (pilots @ tx_conj.mT))[..., at_rx, at_tx]


@cache
def atom_factors(paths: int) -> tuple[Index, Index]:
    """The rows of `response_and_slope` that make up the atoms, rx slopes and tx slopes."""
    own = np.arange(paths)
    return np.concatenate([own, own + paths, own]), np.concatenate([own, own, own + paths])


class PathFinder:
    """Greedy pursuit for one pair of arrays."""

    def __init__(self, rx: LinearArray, tx: LinearArray, effort: Effort) -> None:
        self.rx, self.tx, self.effort = rx, tx, effort
        self._grids = [_grid(rx.size), _grid(tx.size)]
        self._rx_beams, self._tx_beams = map(_matched_beams, (rx, tx), self._grids)
        self._apertures = np.array([[rx.aperture], [tx.aperture]])
        self._threshold = math.log(rx.size * tx.size / effort.false_alarms) + 1
        self._max_paths = max(1, min(effort.max_paths, rx.size * tx.size // 2))

    def __call__(self, pilots: Complex) -> Fit:
        """Fit one (rx, tx) sample. With no peak above the noise, the fit has no path."""
        beams = self._rx_beams @ (pilots.astype(np.complex64) @ self._tx_beams.T)
        fit, residual = self._fit(pilots, np.empty((2, 0))), beams
        while (room := self._max_paths - len(fit.gains)) and (
            found := self._peaks(power(residual), min(room, self.effort.peaks_per_stage))
        ):
            fit = self._fit(pilots, np.concatenate([fit.frequencies, np.transpose(found)], 1))
            fit = self._refine(pilots, fit, self.effort.steps_per_stage)
            arriving = (fit.rx_responses.T * fit.gains).astype(np.complex64)
            leaving = fit.tx_responses.astype(np.complex64) @ self._tx_beams.T
            residual = beams - (self._rx_beams @ arriving) @ leaving
        return self._refine(pilots, fit, self.effort.final_steps) if len(fit.gains) else fit

    def _peaks(self, spectrum: Real, most: int) -> list[tuple[float, float]]:
        """The frequencies of the strongest separate peaks that stand out of the noise."""
        found: list[tuple[float, float]] = []
        floor, unclaimed = self._threshold, spectrum.copy()
        while len(found) < most:
            row, column = divmod(int(unclaimed.argmax()), spectrum.shape[1])
            height = float(unclaimed[row, column])
            if not height > floor:
                break
            floor = max(floor, SIDE_LOBE * height)
            found.append(
                (
                    _vertex(self._grids[0], spectrum[:, column], row),
                    _vertex(self._grids[1], spectrum[row], column),
                )
            )
            unclaimed[
                _main_lobe(row, len(spectrum))[:, None], _main_lobe(column, len(spectrum.T))
            ] = 0
        return found

    def _fit(self, pilots: Complex, frequencies: Real) -> Fit:
        paths = frequencies.shape[1]
        rx = self.rx.response_and_slope(frequencies[0])
        tx = self.tx.response_and_slope(frequencies[1])
        gram, correlation = normal_equations(pilots, rx, tx)
        # A prior as wide as the whole signal keeps two paths that meet from growing without end.
        ridge = 1 / (np.vdot(pilots, pilots).real + 1)
        inverse = np.linalg.inv(gram[:paths, :paths] + ridge * np.eye(paths))
        gains = inverse @ correlation[:paths]
        leftover = correlation - gram[:, :paths] @ gains
        explained = np.vdot(correlation[:paths], gains).real
        return Fit(frequencies, gains, rx[:paths], tx[:paths], gram, leftover, inverse, explained)

    def _refine(self, pilots: Complex, fit: Fit, steps: int) -> Fit:
        """Levenberg-Marquardt on all frequencies at once, with the gains projected out."""
        paths, damping = len(fit.gains), 1e-4
        for _ in range(steps):
            gains, cross = np.concatenate([fit.gains, fit.gains]), fit.gram[paths:, :paths]
            slopes = fit.gram[paths:, paths:] - cross @ fit.inverse @ cross.conj().T
            curvature = (gains.conj()[:, None] * slopes * gains).real
            curvature += np.diag(damping * curvature.diagonal() + 1)
            gradient = (gains.conj() * fit.leftover[paths:]).real
            step = np.linalg.solve(curvature, gradient)
            if step @ gradient < 0.05:
                break
            moved = fit.frequencies + step.reshape(2, paths).clip(-1, 1) / self._apertures
            trial = self._fit(pilots, moved)
            if trial.explained > fit.explained:
                fit, damping = trial, damping / 10
            else:
                damping = max(30 * damping, 0.03)
        return fit


def _grid(size: int) -> Real:
    """Both ends are kept: to an array with position errors, -pi and pi are different."""
    return np.linspace(-np.pi, np.pi, OVERSAMPLING * size + 1) if size > 1 else np.zeros(1)


def _matched_beams(array: LinearArray, grid: Real) -> Complex:
    """(beam, antenna) filters of unit norm, in single precision: they only locate peaks."""
    coarse = replace(array, position=array.position.astype(np.float32))
    if array.gain is not None:
        gain, coupling = array.gain.astype(np.complex64), array.coupling.astype(np.complex64)
        coarse = replace(coarse, gain=gain, coupling=coupling)
    beams = coarse.response(grid.astype(np.float32))
    matched: Complex = beams.conj() * np.vecdot(beams, beams).real[:, None] ** -0.5
    return matched


def _vertex(grid: Real, heights: Real, peak: int) -> float:
    """Where a parabola through the magnitudes around `peak` is highest."""
    if not 0 < peak < len(grid) - 1:
        return float(grid[peak])
    left, middle, right = map(math.sqrt, heights[peak - 1 : peak + 2].tolist())
    bend = 2 * middle - left - right
    shift = min(max((right - left) / (2 * bend), -0.5), 0.5) if bend > 0 else 0.0
    return float(grid[peak] + shift * (grid[1] - grid[0]))


@cache
def _main_lobe(peak: int, points: int) -> Index:
    """The grid points within one beam width of `peak`, around the ends too."""
    distance = (np.arange(points) - peak + OVERSAMPLING) % max(points - 1, 1)
    return np.flatnonzero(distance <= 2 * OVERSAMPLING)
