"""The response of a linear antenna array, with the errors that real arrays have."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Real, complex_normal

OVERSAMPLING = 2
"""Grid points a beam width. At 2 a peak loses under 1 dB, and interpolation finds its place."""
PATTERN_TERMS = 3
"""As many as `pattern_terms` makes."""


@dataclass(frozen=True)
class LinearArray:
    """An array whose response is diag(gain) Tridiag(coupling) exp(j v position) / sqrt(size).

    The spatial frequency v is pi sin(angle). The fields are NumPy arrays, or PyTorch tensors
    where the array is learned; `xp` is the matching module.
    """

    position: Any
    """(antenna,) along the axis, in half wavelengths from the middle."""
    gain: Any = None
    """(antenna,) complex; None for ideal elements."""
    coupling: Any = None
    """(2, antenna): what each antenna picks up from the one before it and the one after it."""
    xp: ModuleType = np
    mixer: Any = None
    """(antenna, port): how the pilots combine the antennas; None if each is seen alone."""
    pattern: Any = None
    """(term, antenna): the log of each element's pattern, in `pattern_terms`; None if alike."""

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
        if self.coupling is not None:
            before = self.xp.concatenate([waves[..., -1:], waves[..., :-1]], -1)
            after = self.xp.concatenate([waves[..., 1:], waves[..., :1]], -1)
            waves = waves + self.coupling[0] * before + self.coupling[1] * after
        return waves if self.gain is None else self.gain * waves

    def mix(self, signals: Any) -> Any:
        """(..., antenna) to (..., port)."""
        return signals if self.mixer is None else signals @ self.mixer

    def response(self, frequency: Any) -> Any:
        """(..., path) spatial frequencies to (..., path, antenna) responses of norm near 1."""
        return self.distort(self._waves(frequency))

    def response_and_slope(self, frequency: Any) -> Any:
        """(..., 2 path, antenna): the responses, then their derivatives by `aperture` x v."""
        waves = self._waves(frequency)
        slopes = waves * (self.position * (1j / self.aperture))
        return self.distort(self.xp.concatenate([waves, slopes], -2))

    @cached_property
    def grid(self) -> Real:
        """Frequencies to search. With position errors -pi and pi differ, so both are kept."""
        if self.size == 1:
            return np.zeros(1)
        return np.linspace(-np.pi, np.pi, OVERSAMPLING * self.size + 1)

    @cached_property
    def single(self) -> Self:
        """In single precision, for frequencies in the same."""
        fields = {name: getattr(self, name) for name in ("gain", "coupling", "mixer", "pattern")}
        rounded = {
            name: part.astype(np.complex64) for name, part in fields.items() if part is not None
        }
        return replace(self, position=self.position.astype(np.float32), **rounded)

    @cached_property
    def beams(self) -> Complex:
        """(grid, port) matched filters of unit norm. They only locate peaks: single precision."""
        beams = self.single.mix(self.single.response(self.grid.astype(np.float32)))
        energy = np.vecdot(beams, beams).real[:, None]
        # A direction that the pilots do not reach gives no peak.
        matched: Complex = beams.conj() / np.sqrt(np.maximum(energy, 1e-4 * energy.max()))
        return matched

    def _waves(self, frequency: Any) -> Any:
        phase = frequency[..., None] * self.position
        waves = (self.xp.cos(phase) + 1j * self.xp.sin(phase)) * self.size**-0.5
        if self.pattern is None:
            return waves
        return waves * self.xp.exp((pattern_terms(frequency, self.xp) + 0j) @ self.pattern)


@dataclass(frozen=True)
class IrregularArray(LinearArray):
    """An imperfect array with two further errors, which differ from one direction to the next."""

    off_axis: Any = None
    """(antenna,) towards broadside, in half wavelengths."""
    ripple: Any = None
    """(2, antenna): each element's pattern is 1 + ripple . (sin 2 angle, cos 2 angle)."""

    @classmethod
    def imperfect(cls, size: int, rng: Generator) -> Self:
        """Also 0.05 wavelength rms off the axis, and patterns that differ by 5% rms."""
        return replace(
            super().imperfect(size, rng),
            off_axis=2 * rng.normal(0, 0.05, size),
            ripple=0.05 * complex_normal(rng, (2, size)),
        )

    def _waves(self, frequency: Any) -> Any:
        angle = np.arcsin(np.clip(frequency / np.pi, -1, 1))[..., None]
        pattern = 1 + self.ripple[0] * np.sin(2 * angle) + self.ripple[1] * np.cos(2 * angle)
        detour = np.exp(1j * np.pi * np.cos(angle) * self.off_axis)
        return super()._waves(frequency) * pattern * detour


def pattern_terms(frequency: Any, xp: ModuleType) -> Any:
    """(..., term): smooth functions of the angle, which are orthogonal over the half plane.

    They are sin and cos of twice the angle, and what those and a constant leave of its cosine.
    With the last, an element may lie off the axis.
    """
    sine = (frequency / math.pi).clip(-1, 1)
    cosine, twice = xp.sqrt(1 - sine**2), 1 - 2 * sine**2
    rest = cosine - 2 / math.pi - 4 / (3 * math.pi) * twice
    return xp.stack([2 * sine * cosine, twice, 4 * rest], -1)


def neighbours(size: int) -> Any:
    """(2, antenna): whether each antenna has one before it, and one after it."""
    index = np.arange(size)
    return np.stack([index > 0, index < size - 1])
