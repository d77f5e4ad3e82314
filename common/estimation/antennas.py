"""The response of a linear antenna array, with the errors that real arrays have."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.random import Generator


@dataclass(frozen=True)
class LinearArray:
    """An array whose response is diag(gain) Tridiag(coupling) exp(j v position) / sqrt(size).

    The spatial frequency v is pi sin(angle). The fields are NumPy arrays, or PyTorch tensors
    where the array is learned; `xp` is the matching module.
    """

    position: Any
    """(antenna,) along the axis, in half wavelengths from the middle."""
    gain: Any = None
    """(antenna,) complex. None, with `coupling`, for ideal elements."""
    coupling: Any = None
    """(2, antenna): what each antenna picks up from the one before it and the one after it."""
    xp: ModuleType = np

    @classmethod
    def ideal(cls, size: int) -> Self:
        """A uniform array with half-wavelength spacing."""
        return cls(np.arange(size) - (size - 1) / 2)

    @classmethod
    def imperfect(cls, size: int, rng: Generator) -> Self:
        """A draw of the errors, all rms: gain 1 dB and 10 degrees, position 0.05 wavelength.

        Coupling to each neighbour is -15 dB (spread 2 dB) at a phase of 1 rad (spread 0.5).
        """
        gain = 10 ** (rng.normal(0, 1, size) / 20) * np.exp(
            1j * np.radians(rng.normal(0, 10, size))
        )
        position = cls.ideal(size).position + 2 * rng.normal(0, 0.05, size)
        coupling = 10 ** (rng.normal(-15, 2, (2, size)) / 20) * np.exp(
            1j * rng.normal(1, 0.5, (2, size))
        )
        return cls(position, gain, coupling * neighbours(size))

    @property
    def size(self) -> int:
        return len(self.position)

    @property
    def aperture(self) -> float:
        """The rms distance of the nominal positions from the middle; 1 for a single antenna."""
        return math.sqrt((self.size**2 - 1) / 12) or 1.0

    def distort(self, waves: Any) -> Any:
        """Apply the coupling and the gains to (..., antenna) ideal element signals."""
        if self.gain is None:
            return waves
        before, after = self.xp.roll(waves, 1, -1), self.xp.roll(waves, -1, -1)
        return self.gain * (waves + self.coupling[0] * before + self.coupling[1] * after)

    def response(self, frequency: Any) -> Any:
        """(..., path) spatial frequencies to (..., path, antenna) responses of norm near 1."""
        return self.distort(self._waves(frequency))

    def response_and_slope(self, frequency: Any) -> Any:
        """(..., 2 path, antenna): the responses, then their derivatives by `aperture` x v."""
        waves = self._waves(frequency)
        slopes = waves * (self.position * (1j / self.aperture))
        return self.distort(self.xp.concatenate([waves, slopes], -2))

    def _waves(self, frequency: Any) -> Any:
        phase = frequency[..., None] * self.position
        return (self.xp.cos(phase) + 1j * self.xp.sin(phase)) * self.size**-0.5


def neighbours(size: int) -> Any:
    """(2, antenna): whether each antenna has one before it, and one after it."""
    index = np.arange(size)
    return np.stack([index > 0, index < size - 1])
