"""The least-squares fit of paths at given frequencies, and the step that improves those.

Pilots here are divided by the noise deviation, so energies are in units of the noise variance.
A path's atom is the outer product of the two arrays' responses. Pilots are (..., snapshot, rx, tx):
the snapshots, such as a channel's delay taps, share the paths' directions but not their gains.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from airfed.common.arrays import Complex, Index, Mask, Real, power
from airfed.common.radio.antennas import LinearArray


@dataclass(frozen=True)
class Fit:
    """Of one sample, or of a batch, whose axis then leads in every field."""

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
    explained: Any
    """The energy that the paths take out of the pilots."""

    @classmethod
    def of(
        cls,
        pilots: Complex,
        arrays: tuple[LinearArray, LinearArray],
        frequencies: Real,
        energy: Any,
        live: Mask | None = None,
    ) -> Self:
        """`energy` is the pilots'. `live` marks the paths in use, where a batch is padded."""
        paths = frequencies.shape[-1]
        rx = arrays[0].mix(arrays[0].response_and_slope(frequencies[..., 0, :]))
        tx = arrays[1].mix(arrays[1].response_and_slope(frequencies[..., 1, :]))
        if live is not None:
            rx *= np.concatenate([live, live], -1)[..., None]
        gram, correlation = normal_equations(pilots, rx, tx)
        # A prior as wide as the whole signal keeps two paths that meet from growing without end.
        ridge = np.multiply.outer(1 / (energy + 1) + _precision(gram.dtype), _identity(paths))
        inverse = np.linalg.inv(gram[..., :paths, :paths] + ridge)
        gains = correlation[..., :paths] @ inverse.mT
        explained = np.vecdot(correlation[..., :paths], gains).real.sum(-1)
        return cls(frequencies, gains, rx, tx, gram, correlation, inverse, explained)

    @property
    def paths(self) -> int:
        return int(self.inverse.shape[-1])

    @property
    def leftover(self) -> Complex:
        """(snapshot, 2 path): the residual's correlation with the slopes."""
        paths = self.paths
        return self.correlation[..., paths:] - self.gains @ self.gram[..., paths:, :paths].mT

    @property
    def evidence(self) -> Real:
        """(snapshot, path): what the fit would lose without the path."""
        evidence: Real = power(self.gains) / np.linalg.diagonal(self.inverse).real[..., None, :]
        return evidence

    @property
    def occupancy(self) -> Real:
        """(snapshot,) from 0, where the paths explain no more than they would of noise, to 1."""
        paths = np.count_nonzero(self.gains, -1)
        chance = paths + 3 * np.sqrt(paths) + 1
        explained = np.vecdot(self.correlation[..., : self.paths], self.gains).real
        occupancy: Real = 1 - chance / np.maximum(explained, chance)
        return occupancy

    def step(self, damping: Any) -> tuple[Real, Any]:
        """Levenberg-Marquardt on all frequencies at once, with the gains projected out.

        Returns the (2, path) step, times each array's aperture, and the energy that it promises.
        """
        paths = self.paths
        gains, cross = np.concatenate([self.gains] * 2, -1), self.gram[..., paths:, :paths]
        slopes = self.gram[..., paths:, paths:] - cross @ self.inverse @ cross.conj().mT
        curvature = (slopes * (gains.conj().mT @ gains)).real
        curvature += _identity(2 * paths) * (damping * np.abs(curvature) + 1)
        gradient = np.vecdot(gains.mT, self.leftover.mT).real
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        return step.reshape(self.frequencies.shape).clip(-1, 1), np.vecdot(step, gradient)

    def channel(self, tx: LinearArray | None = None) -> Complex:
        """One sample's (snapshot, rx, tx) as the pilots see it, or else at the antennas of `tx`."""
        leaving = tx.response(self.frequencies[1]) if tx else self.tx[: self.paths]
        return (self.rx[: self.paths].T * self.gains[:, None]) @ leaving


def normal_equations(pilots: Any, rx: Any, tx: Any) -> tuple[Any, Any]:
    """The Gram matrix of atoms and slopes, and their correlation with each snapshot.

    `rx` and `tx` come from `LinearArray.response_and_slope`, as arrays or as tensors.
    """
    at_rx, at_tx = atom_factors(rx.shape[-2] // 2)
    rx_conj, tx_conj = rx.conj(), tx.conj()
    gram = (rx_conj @ rx.mT)[..., at_rx[:, None], at_rx]
    gram = gram * (tx_conj @ tx.mT)[..., at_tx[:, None], at_tx]
    products = (rx_conj[..., None, :, :] @ pilots) @ tx_conj.mT[..., None, :, :]
    return gram, products[..., at_rx, at_tx]


@cache
def atom_factors(paths: int) -> tuple[Index, Index]:
    """The rows of `response_and_slope` that make up the atoms, rx slopes and tx slopes."""
    own = np.arange(paths)
    return np.concatenate([own, own + paths, own]), np.concatenate([own, own, own + paths])


@cache
def _identity(size: int) -> Real:
    return np.eye(size)


@cache
def _precision(kind: np.dtype[Any]) -> float:
    return 8 * float(np.finfo(kind).eps)
