"""Pilots to estimate from, and what the estimates are held against."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Real
from airfed.common.estimation.pilots import PLAIN, PilotScheme, mean_power
from airfed.common.estimation.recorruption import LEAST_ADDED, Recorrupted

LEAST_MEASURED_SNR = 4.0
"""Linear. Dividing by the power that weaker pilots show would favour those of quiet noise."""


@dataclass(frozen=True)
class Trial:
    """Powers and errors are means over a sample's entries."""

    pilots: Complex
    noise_var: Real
    targets: Complex
    """The true channels, or else pilots whose noise is independent of that in `pilots`."""
    view: PilotScheme
    """What makes an estimate comparable with a target."""
    power: Real
    unit: Real
    """The power that the SNR and the errors refer to: the sample's own, or one for all."""
    target_noise: Real
    """The mean that noise in the targets adds to an error."""
    scatter: Real
    """The variance that it adds."""

    @classmethod
    def of_channels(
        cls,
        channels: Complex,
        sounding: PilotScheme,
        snr: float,
        unit: float | None,
        rng: Generator,
    ) -> Self:
        power, exact = mean_power(channels), np.zeros(len(channels))
        units = power if unit is None else np.full_like(power, unit)
        seen = sounding.observe(channels, snr * (power / units), rng)
        return cls(*seen, channels, PLAIN, power, units, exact, exact)

    @classmethod
    def of_pilots(
        cls,
        received: tuple[Complex, Real],
        sounding: PilotScheme,
        snr: float,
        unit: float | None,
        rng: Generator,
    ) -> Self:
        """Noise can only be added, so a sample is scored 1 dB below its own SNR at most.

        `power` is unbiased, and so below 0 for some weak samples.
        """
        pilots, noise_var = received
        power = mean_power(pilots) - noise_var
        units = power if unit is None else np.full_like(power, unit)
        added = np.maximum(units / (snr * noise_var) - 1, LEAST_ADDED)
        if unit is None:
            units = np.maximum(power, LEAST_MEASURED_SNR * noise_var)
        both = Recorrupted.of(pilots, noise_var, added, rng)
        # The two of a pair share the received noise, whose energy is what scatters.
        scatter = 2 * noise_var**2 / pilots[0].size
        power, units, scatter = (np.repeat(one, 2) for one in (power, units, scatter))
        seen = both.pilots, both.noise_var
        return cls(*seen, both.targets, sounding, power, units, both.target_noise, scatter)

    def errors(self, estimates: Complex) -> Real:
        """In units, and with `target_noise` still in them."""
        return mean_power(self.view.apply(estimates) - self.targets) / self.unit
