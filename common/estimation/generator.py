"""The wideband geometric channel model of the estimation paper, equations (1) to (3)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Index, Real, complex_normal
from airfed.common.estimation.antennas import LinearArray

TAPS = 4
ROLL_OFF = 0.8


@dataclass(frozen=True)
class GeometricChannels:
    """Channel realizations kept as their paths; a matrix is made when it is asked for."""

    arrival: Real
    """(realization, path) spatial frequencies at the user."""
    departure: Real
    """(realization, path) spatial frequencies at the base station."""
    gains: Complex
    """(realization, subcarrier, path)."""
    rx: LinearArray
    tx: LinearArray

    @classmethod
    def draw(
        cls,
        rng: Generator,
        rx: LinearArray,
        tx: LinearArray,
        *,
        realizations: int,
        subcarriers: int,
        paths: int,
        sector: tuple[float, float],
    ) -> Self:
        """Paths with CN(0, 1) gains, uniform delays and angles uniform in `sector` (radians).

        With ideal arrays the entries of the matrices have unit mean power.
        """
        arrival, departure = np.pi * np.sin(rng.uniform(*sector, (2, realizations, paths)))
        delay = rng.uniform(0, TAPS - 1, (realizations, 1, paths))
        taps = raised_cosine(np.arange(TAPS)[:, None] - delay)
        taps /= np.linalg.norm(taps, axis=1, keepdims=True)
        dft = np.exp(-2j * np.pi * np.outer(np.arange(subcarriers), np.arange(TAPS)) / subcarriers)
        strength = np.sqrt(rx.size * tx.size / paths)
        gains = strength * complex_normal(rng, (realizations, 1, paths)) * (dft @ taps)
        # The paper's channel holds the conjugate of the base station's response.
        return cls(arrival, -departure, gains, rx, tx)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(realization, subcarrier, rx, tx)."""
        return len(self.gains), self.gains.shape[1], self.rx.size, self.tx.size

    def __getitem__(self, at: tuple[Index, Index]) -> Complex:
        """The (sample, rx, tx) matrices at these realizations and subcarriers."""
        arriving = self.rx.response(self.arrival[at[0]]) * self.gains[at][..., None]
        matrices: Complex = arriving.mT @ self.tx.response(self.departure[at[0]])
        return matrices


def sector_of(user: int, users: int) -> tuple[float, float]:
    """One of `users` equal parts of the half plane, in radians."""
    return np.pi * (user / users - 0.5), np.pi * ((user + 1) / users - 0.5)


def raised_cosine(time: Real) -> Real:
    """The pulse at `time` symbols, written with sincs so that it has no singular point."""
    taper = np.sinc(ROLL_OFF * time + 0.5) + np.sinc(ROLL_OFF * time - 0.5)
    pulse: Real = np.sinc(time) * taper * (np.pi / 4)
    return pulse
