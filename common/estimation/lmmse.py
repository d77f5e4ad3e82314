"""Linear MMSE filters, from covariances that users can add up in place of their samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from airfed.common.arrays import Arrays, Complex, Real, power
from airfed.common.estimation.pilots import Estimator

GROUPS = 16
"""Neighbouring users pool their rx and tx covariances in at most this many groups."""
MOST_MODES = 2048
MOST_FULL_ENTRIES = 2**24
"""Covariances with no structure are used while all users' together are no larger."""
MOST_FULL_SIZE = 1024
LOADINGS = (0, 1e-4, 1e-3, 1e-2, 1e-1, 1)


def covariance_sums(channels: Complex, user: int, users: int) -> Arrays:
    """One user's share, from (sample, rx, tx) channels that are each scaled to unit energy."""
    unit = channels / np.linalg.norm(channels, axis=(1, 2), keepdims=True)
    columns, rows = np.hstack(list(unit)), np.vstack(list(unit))
    group = user * GROUPS // users
    sums = {f"rx{group}": columns @ columns.conj().T, f"tx{group}": rows.conj().T @ rows}
    if unit[0].size <= MOST_FULL_SIZE and users * unit[0].size ** 2 <= MOST_FULL_ENTRIES:
        vectors = unit.reshape(len(unit), -1)
        sums["full"] = vectors.T @ vectors.conj()
    return sums


def lmmse_variants(sums: Arrays, snr: float) -> list[Estimator]:
    """Every filter that the `covariance_sums` of one or many users allow."""
    groups = [(sums[name], sums[f"tx{name[2:]}"]) for name in sums if name.startswith("rx")]
    kronecker = KroneckerLmmse.from_covariances(
        *(np.sum(side, 0) for side in zip(*groups, strict=True))
    )
    variants: list[Estimator] = [partial(kronecker, loading=loading) for loading in LOADINGS]
    if "full" in sums:
        full = KroneckerLmmse.from_covariances(np.ones((1, 1), complex), sums["full"].conj())
        variants += [partial(_as_one_row, full, loading) for loading in LOADINGS]
    if len(groups) > 1:
        variants.append(MixtureLmmse(groups, snr))
    return variants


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
        modes = np.tensordot(self.rx_modes.conj().T @ pilots, self.tx_modes, 1)
        shrunk = self.rx_modes @ (modes * prior / (prior + noise))
        return np.tensordot(shrunk.conj(), self.tx_modes.T, 1).conj()


def _as_one_row(lmmse: KroneckerLmmse, loading: float, pilots: Complex, noise_var: Real) -> Complex:
    return lmmse(pilots.reshape(len(pilots), 1, -1), noise_var, loading).reshape(pilots.shape)


class MixtureLmmse:
    """The linear MMSE filter for the sum of several groups' Kronecker covariances, at one SNR.

    A user's directions at the two ends go together, which one Kronecker product for all users
    cannot express. The sum is kept as its `MOST_MODES` strongest terms.
    """

    def __init__(self, groups: Sequence[tuple[Complex, Complex]], snr: float) -> None:
        """`groups` holds the sums of H H^H and of H^H H for each group of users."""
        parts = [KroneckerLmmse.from_covariances(*group) for group in groups]
        sizes = np.array([np.trace(rx).real for rx, _ in groups])
        levels = (
            np.array([part.profile for part in parts]) * (snr * sizes / sizes.sum())[:, None, None]
        )
        kept = np.argsort(-levels, axis=None, kind="stable")[:MOST_MODES]
        group, row, column = np.unravel_index(kept, levels.shape)
        self._rx = np.array([part.rx_modes for part in parts])[group, :, row]
        self._rx *= np.sqrt(levels[group, row, column])[:, None]
        self._tx = np.array([part.tx_modes for part in parts])[group, :, column].conj()
        gram = self._rx.conj() @ self._rx.T
        gram *= self._tx.conj() @ self._tx.T
        gram[np.diag_indices_from(gram)] += 1
        self._factor = cho_factor(gram, overwrite_a=True)

    def __call__(self, pilots: Complex, noise_var: Real) -> Complex:
        adjoint = self._tx.conj().T
        seen = np.array([np.vecdot(self._rx, (sample @ adjoint).T) for sample in pilots])
        weights = cho_solve(self._factor, seen.T).T
        return np.array([(self._rx.T * sample) @ self._tx for sample in weights])
