"""Gray-coded constellations of unit mean energy, in complex noise of unit variance."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

from airfed.common.arrays import Real
from airfed.common.link.signal import LinkState


@dataclass(frozen=True)
class Modulation:
    """Amplitude levels on the real axis, or on both."""

    axes: int
    bits_per_axis: int

    @property
    def bits(self) -> int:
        """In one symbol."""
        return self.axes * self.bits_per_axis

    @cached_property
    def levels(self) -> Real:
        odd = np.arange(1 - 2**self.bits_per_axis, 2**self.bits_per_axis, 2.0)
        levels: Real = odd / np.sqrt(self.axes * np.mean(odd**2))
        return levels

    @cached_property
    def labels(self) -> NDArray[np.integer]:
        """(level, bit): neighbouring levels differ in one bit."""
        rank = np.arange(len(self.levels))
        return (rank ^ rank >> 1)[:, None] >> np.arange(self.bits_per_axis)[::-1] & 1

    @property
    def snr_share(self) -> float:
        """BPSK at this share of the SNR has points as far apart as the nearest here."""
        return float(np.abs(self.levels).min() ** 2)

    def ber(self, state: LinkState) -> float:
        """Exact, also where the receiver is wrong about the link's gain and phase."""
        if self.bits == 1:
            return state.ber
        # The other axis leaks in alike for both, so one axis tells all.
        centres = state.amplitude * self.levels[:, None] + state.quadrature * self.levels
        edges = np.concatenate([[-np.inf], self._thresholds(state), [np.inf]])
        decided = np.diff(ndtr(math.sqrt(2) * (edges - centres[..., None]))).mean(1)
        wrong_bits = (self.labels[:, None] != self.labels).mean(-1)
        return float((decided * wrong_bits).sum(1).mean())

    def send(self, bits: NDArray[np.uint8], state: LinkState, rng: Generator) -> Real:
        """What the receiver sees on each axis of each symbol. The last is filled with zeros."""
        groups = np.pad(bits, (0, -len(bits) % self.bits)).reshape(-1, self.bits_per_axis)
        places = 2 ** np.arange(self.bits_per_axis)[::-1]
        sent = self.levels[np.argsort(self.labels @ places)][groups @ places]
        seen = state.amplitude * sent
        if self.axes == 2:
            seen += state.quadrature * (sent.reshape(-1, 2)[:, ::-1] * [-1, 1]).ravel()
        noisy: Real = seen + math.sqrt(0.5) * rng.standard_normal(len(seen))
        return noisy

    def detect(self, seen: Real, state: LinkState) -> NDArray[np.integer]:
        """The bits of the nearest points."""
        return self.labels[np.searchsorted(self._thresholds(state), seen)].ravel()

    def expect(self, seen: Real, state: LinkState) -> Real:
        """The mean of each bit as -1 or 1, given what was seen: tanh(LLR / 2)."""
        chances = softmax(-((seen - state.estimated_amplitude * self.levels[:, None]) ** 2), axis=0)
        means: Real = (chances.T @ (2 * self.labels - 1)).ravel()
        return means

    def _thresholds(self, state: LinkState) -> Real:
        return state.estimated_amplitude * (self.levels[1:] + self.levels[:-1]) / 2


MODULATIONS = {"bpsk": Modulation(1, 1), "qpsk": Modulation(2, 1), "16qam": Modulation(2, 2)}
