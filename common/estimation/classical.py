"""The estimators that need no training: LMMSE, NOMP, and one for the noise variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from airfed.common.arrays import Complex, Real, power
from airfed.common.estimation.antennas import LinearArray
from airfed.common.estimation.pursuit import Effort, PathFinder

NOMP_EFFORT = Effort(
    max_paths=16, peaks_per_stage=1, steps_per_stage=3, final_steps=8, false_alarms=0.01
)


def nomp(pilots: Complex, noise_var: Real, tx: LinearArray | None = None) -> Complex:
    """Newtonized orthogonal matching pursuit on (sample, rx, tx) pilots.

    Paths are added one at a time and refined jointly, until the residual has no peak that
    noise would reach in more than 1% of samples. `tx` is the array to assume; ideal if None.
    """
    _, rows, columns = pilots.shape
    find = PathFinder(LinearArray.ideal(rows), tx or LinearArray.ideal(columns), NOMP_EFFORT)
    deviation = np.sqrt(noise_var)[:, None, None]
    return np.array([find(sample).channel() for sample in pilots / deviation]) * deviation


def covariance_sums(channels: Complex) -> tuple[Complex, Complex]:
    """H H^H and H^H H summed over (sample, rx, tx) channels, each scaled to unit energy."""
    unit = channels / np.linalg.norm(channels, axis=(1, 2), keepdims=True)
    columns = unit.transpose(1, 0, 2).reshape(unit.shape[1], -1)
    rows = unit.reshape(-1, unit.shape[2])
    return columns @ columns.conj().T, rows.conj().T @ rows


@dataclass(frozen=True)
class KroneckerLmmse:
    """The linear MMSE filter for a covariance that is the product of an rx and a tx one."""

    rx_modes: Complex
    tx_modes: Complex
    profile: Real
    """(rx, tx) variance of each pair of modes, with a mean of 1."""

    @classmethod
    def from_covariances(cls, rx: Complex, tx: Complex) -> Self:
        (rx_power, rx_modes), (tx_power, tx_modes) = np.linalg.eigh(rx), np.linalg.eigh(tx)
        profile = np.outer(rx_power.clip(0), tx_power.clip(0))
        return cls(rx_modes, tx_modes, profile / profile.mean())

    def __call__(self, pilots: Complex, noise_var: Real, loading: float = 0.0) -> Complex:
        """`loading` is a white share added to the covariance, for what its samples missed."""
        noise = noise_var[:, None, None]
        signal = np.maximum(power(pilots).mean((1, 2), keepdims=True) - noise, 0)
        prior = signal * (self.profile + loading)
        modes = self.rx_modes.conj().T @ pilots @ self.tx_modes
        return self.rx_modes @ (modes * prior / (prior + noise)) @ self.tx_modes.conj().T
