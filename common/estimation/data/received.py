"""What a device has that never sees a true channel: noisy pilots, each received once."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from torch import Tensor

from airfed.common.arrays import Complex, Index, Real
from airfed.common.estimation.data.training_set import (
    COVARIANCE_SAMPLES,
    Channels,
    TrainingData,
    pick,
)
from airfed.common.estimation.model import ChannelModel
from airfed.common.estimation.pilots import PilotScheme
from airfed.common.estimation.recorruption import signal_power
from airfed.common.files.survey import chunks
from airfed.common.memory import require_memory
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.common.seeding import stream

MOST_FAVOURED_SNR = 1000.0
"""Pilots are drawn in proportion to their SNR, since weak ones give a vote of little but noise.

The cap, chosen by hand, keeps a few very strong samples from crowding out the others.
"""


@dataclass(frozen=True)
class ReceivedPilots(TrainingData):
    pilots: Channels
    """(sample, subcarrier, rx, pilot)."""
    noise_var: Real
    sounding: PilotScheme
    span: int
    seed: int
    user: int

    @classmethod
    def simulate(
        cls,
        channels: Channels,
        snr_range_db: tuple[float, float],
        like: tuple[PilotScheme, int, int, int],
        rng: Generator,
    ) -> Self:
        """One sample of each realization, and no channel. `like` is the last four fields."""
        sounding, span, *_ = like
        count, _, rx, tx = channels.shape
        require_memory(
            64 * count * span * rx * tx,
            f"data.labels = none keeps the pilots of each user's {count:,} channels, which",
            "Lower data.realizations.",
        )
        seen = channels[pick(channels, np.arange(count), span, rng)]
        snr = 10 ** (rng.uniform(*snr_range_db, count) / 10)
        pilots, noise_var = sounding.observe(seen, snr, rng)
        return cls(pilots, noise_var, *like)

    @property
    def shape(self) -> tuple[int, ...]:
        count, subcarriers, rx, width = self.pilots.shape
        precoder = self.sounding.precoder
        return count, subcarriers, rx, width if precoder is None else len(precoder)

    def take(self, rows: Index, rng: Generator) -> tuple[Complex, Real]:
        return self.pilots[pick(self.pilots, rows, self.span, rng)], self.noise_var[rows]

    def loss(self, model: ChannelModel, size: int, rng: Generator) -> Tensor:
        rows = rng.choice(len(self.noise_var), size, p=self._chances)
        return model.loss_without_labels(*self.take(rows, rng), rng)

    def examples(self, rows: Index) -> Complex:
        return self.sounding.least_squares(self.pilots[rows, self._subcarriers[rows]])

    @property
    def example_noise(self) -> Real:
        """Least squares colours the noise of other pilots than plain ones, so theirs stays in."""
        return (self.sounding.is_plain / (1 + self._snr))[:COVARIANCE_SAMPLES]

    @property
    def bits(self) -> int:
        return (2 * math.prod(self.pilots.shape) + len(self.noise_var)) * FLOAT_BITS

    @cached_property
    def _subcarriers(self) -> Index:
        rng = stream(self.seed, "covariance pilots", self.user)
        return rng.integers(self.pilots.shape[1], size=len(self.noise_var))

    @cached_property
    def _snr(self) -> Real:
        signals = [
            signal_power(self.pilots[rows, self._subcarriers[rows]], self.noise_var[rows])
            for rows in chunks(len(self.noise_var), math.prod(self.pilots.shape[2:]))
        ]
        snr: Real = np.concatenate(signals) / self.noise_var
        return snr

    @cached_property
    def _chances(self) -> Real:
        chances: Real = self._snr.clip(max=MOST_FAVOURED_SNR)
        return chances / float(chances.sum())
