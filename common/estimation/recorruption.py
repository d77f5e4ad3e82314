"""Errors without true channels, by the recorrupted-to-recorrupted method.

Pilots y hold white noise of variance v. With fresh noise n of variance v, the noises in y + a n
and in y - n / a are independent. So an estimator that sees the first misses the second by its
own error plus that noise, whose mean energy is known.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Real, complex_normal
from airfed.common.estimation.pilots import mean_power, per_sample

LEAST_ADDED = 0.25
"""The least a^2, which costs 1 dB of SNR. Less would leave more noise in the target."""


@dataclass(frozen=True)
class Recorrupted:
    """Each sample twice in a row, with n and with -n, so that most of the scatter cancels."""

    pilots: Complex
    noise_var: Real
    targets: Complex
    target_noise: Real
    """What the noise in a target adds to the mean squared error of an entry."""

    @classmethod
    def of(cls, pilots: Complex, noise_var: Real, added: Real, rng: Generator) -> Self:
        """`added` is each sample's a^2."""
        fresh = per_sample(np.sqrt(noise_var), pilots) * complex_normal(rng, pilots.shape)
        fresh = np.stack([fresh, -fresh], 1).reshape(-1, *pilots.shape[1:])
        pilots, noise_var, added = pilots.repeat(2, 0), noise_var.repeat(2), added.repeat(2)
        scale = per_sample(np.sqrt(added), pilots)
        return cls(
            pilots + scale * fresh,
            noise_var * (1 + added),
            pilots - fresh / scale,
            noise_var + mean_power(fresh) / added,
        )


def signal_power(pilots: Complex, noise_var: Real) -> Real:
    """Of each sample. One that seems to lie below -3 dB SNR counts as -3 dB."""
    signal: Real = np.maximum(mean_power(pilots) - noise_var, noise_var / 2)
    return signal
