"""What a user receives of the pilots, and how an estimate from them is judged."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Real, complex_normal, power

Estimator: TypeAlias = Callable[[Complex, Real], Complex]
"""From (sample, rx, tx) pilots and each sample's noise variance to the channels."""


def observe(channels: Complex, snr: Real | float, rng: Generator) -> tuple[Complex, Real]:
    """The paper's G = H + N of equation (23) for (sample, rx, tx) channels, and N's variance.

    Full sets of DFT precoders and combiners are unitary, so undoing them leaves white noise.
    Its variance is each sample's mean power over the linear `snr`: G has an NMSE of 1 / snr.
    """
    noise_var = power(channels).mean((-2, -1)) / snr
    noise = np.sqrt(noise_var)[..., None, None] * complex_normal(rng, channels.shape)
    return channels + noise, noise_var


def least_squares(pilots: Complex, noise_var: Real) -> Complex:
    return pilots


def error_ratios(estimates: Complex, channels: Complex) -> Real:
    """Each sample's squared error over its energy. NMSE is the mean of these."""
    ratios: Real = power(estimates - channels).sum((-2, -1)) / power(channels).sum((-2, -1))
    return ratios
