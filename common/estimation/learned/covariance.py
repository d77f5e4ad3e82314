"""The users' pooled covariance as part of a model, and the Wiener filters that it gives."""

import numpy as np
import torch
from scipy import fft
from scipy.linalg import eigh
from torch import nn

from airfed.common.arrays import Arrays, Complex, Real, power
from airfed.common.estimation.classical.lmmse import covariance_sums, unit_energy
from airfed.common.estimation.noise import noise_under_spectrum
from airfed.common.radio.antennas import OVERSAMPLING

MOST_MODES = 512
"""Chosen by hand: more eigenvectors serve richer channels, and enlarge the model's file."""
LOADINGS = np.array([0, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 1])[:, None]
"""White shares of the covariance. Each sample takes the one under which it is most likely."""


def prior_sums(channels: Complex, users: int) -> Arrays:
    """One user's share, from its (sample, rx, tx) labels, in single precision."""
    sums = {
        name: one.astype(np.complex64) for name, one in covariance_sums(channels, users).items()
    }
    return sums | {"beams": np.sum([power(to_beams(one)) for one in unit_energy(channels)], 0)}


def to_beams(matrices: Complex) -> Complex:
    """The oversampled DFT of (..., rx, tx), in single precision. Noise keeps its variance."""
    rx, tx = matrices.shape[-2:]
    return fft.fft2(matrices.astype(np.complex64) / (rx * tx) ** 0.5, _grid(rx, tx))


def _grid(rx: int, tx: int) -> tuple[int, int]:
    return OVERSAMPLING * rx if rx > 1 else 1, OVERSAMPLING * tx


class Eigenmodes(nn.Module):
    """A covariance's strongest eigenvectors; white at first. Its mean eigenvalue is 1."""

    vectors: torch.Tensor
    levels: torch.Tensor
    energy: torch.Tensor

    def __init__(self, size: int, kept: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(kept, size, 2))
        self.register_buffer("levels", torch.ones(kept))
        self.register_buffer("energy", torch.zeros(1))
        self.vectors[..., 0].fill_diagonal_(1)

    def learn(self, sums: Complex) -> None:
        kept, size, _ = self.vectors.shape
        energy = np.trace(sums).real
        levels, vectors = eigh(sums * (size / energy), subset_by_index=(size - kept, size - 1))
        self.vectors.copy_(torch.view_as_real(torch.tensor(vectors.T[::-1].copy())))
        self.levels.copy_(torch.tensor(levels[::-1].clip(0)))
        self.energy.fill_(energy)

    @property
    def modes(self) -> Complex:
        """(entry, mode), the strongest first."""
        return torch.view_as_complex(self.vectors).numpy().T


class Covariance(nn.Module):
    """Filters for (sample, rx, tx) pilots with noise of unit variance."""

    beam_power: torch.Tensor

    def __init__(self, rx: int, tx: int, *, full: bool) -> None:
        super().__init__()
        self.register_buffer("beam_power", torch.zeros(_grid(rx, tx)))
        self.rx, self.tx = Eigenmodes(rx, rx), Eigenmodes(tx, tx)
        self.full = Eigenmodes(rx * tx, min(rx * tx, MOST_MODES)) if full else None

    def learn(self, sums: Arrays) -> None:
        """From the sum of the users' `prior_sums`, if any sent them."""
        if "beams" in sums:
            self.beam_power.copy_(torch.tensor(sums["beams"]))
        for name, modes in self.named_children():
            if name in sums and isinstance(modes, Eigenmodes):
                modes.learn(sums[name])

    def separable(self, pilots: Complex) -> Complex:
        """For the product of the rx and the tx covariance."""
        modes, levels = self._separable_modes(pilots)
        signal = _signal(pilots)[:, None, None]
        totals = signal * (levels * (1 - LOADINGS) + LOADINGS) + 1
        best = np.sum(np.log(totals) + power(modes)[:, None] / totals, -1).argmin(1)
        noise = (modes / totals[np.arange(len(best)), best]).reshape(pilots.shape)
        estimates: Complex = pilots - self.rx.modes @ noise @ self.tx.modes.conj().T
        return estimates

    def unstructured(self, pilots: Complex, left_out: Complex | None = None) -> Complex:
        """For the full covariance; without one, as `separable`.

        A training sample is part of the covariance, which then fits it better than any new one.
        So each sample's own term `left_out` is first taken out, by the Sherman-Morrison formula.
        """
        if self.full is None:
            return self.separable(pilots)
        rows, levels = pilots.reshape(len(pilots), -1), self.full.levels.numpy().astype(float)
        # With fewer training samples than modes, the last modes are empty.
        size, kept = rows.shape[1], int(np.count_nonzero(levels > 1e-9))
        vectors, levels = self.full.modes[:, :kept], levels[:kept]
        modes = (rows.conj().astype(np.complex64) @ vectors).conj()
        beyond = rows - modes @ vectors.T
        # The modes that are not kept share one level.
        levels = np.append(levels, max(size - levels.sum(), 0) / max(size - kept, 1))
        signal = _signal(pilots)[:, None, None]
        totals = signal * (levels * (1 - LOADINGS) + LOADINGS) + 1
        inside, outside = totals[..., :-1], totals[..., -1]
        solved, shrinkage = modes[:, None] / inside, np.ones(outside.shape)
        if left_out is not None and (pooled := self.full.energy.item()):
            own = (left_out.reshape(rows.shape).conj().astype(np.complex64) @ vectors).conj()
            own = own[:, None] * np.sqrt(signal * (1 - LOADINGS) * size / pooled)
            # A term that does not fit inside the covariance was never sent.
            sent = np.sum(power(own) / inside, -1) < 1
            own = own * sent[..., None]
            shrinkage = 1 - np.sum(power(own) / inside, -1)
            solved = solved + own / inside * (np.vecdot(own, solved) / shrinkage)[..., None]
        surprise = np.log(inside).sum(-1) + np.log(shrinkage) + (size - kept) * np.log(outside)
        surprise += np.vecdot(modes[:, None], solved).real + power(beyond).sum(1)[:, None] / outside
        best = np.arange(len(rows)), surprise.argmin(1)
        noise = solved[best].astype(np.complex64) @ vectors.T + beyond / outside[best][:, None]
        estimates: Complex = pilots - noise.reshape(pilots.shape)
        return estimates

    def usual_power(self, pilots: Complex, left_out: Complex | None = None) -> Real:
        """(sample, rx beam, tx beam): the users' mean power, on each sample's own scale."""
        sums = self.beam_power.numpy()
        if left_out is not None:
            sums = np.maximum(sums - power(to_beams(left_out)), 0)
        mean = sums.mean((-2, -1), keepdims=True)
        profile = np.divide(sums, mean, where=mean > 0, out=np.ones_like(sums))
        usual: Real = profile * _signal(pilots)[:, None, None].astype(np.float32)
        return usual

    def noise_var(self, pilots: Complex) -> Real:
        """Of (sample, subcarrier, rx, tx) pilots on any scale, as far as the covariance tells."""
        matrices = pilots.reshape(-1, *pilots.shape[2:])
        views = [self._separable_modes(matrices)]
        if self.full and len(self.full.levels) == matrices[0].size:
            modes = matrices.reshape(len(matrices), -1) @ self.full.modes.conj()
            views.append((modes, self.full.levels.numpy()))
        found = [
            noise_under_spectrum(power(modes).reshape(len(pilots), -1, len(levels)).mean(1), levels)
            for modes, levels in views
        ]
        lowest: Real = np.min(found, 0)
        return lowest

    def _separable_modes(self, pilots: Complex) -> tuple[Complex, Real]:
        modes = self.rx.modes.conj().T @ pilots @ self.tx.modes
        levels = np.outer(self.rx.levels.numpy(), self.tx.levels.numpy())
        return modes.reshape(len(pilots), -1), levels.ravel()


def _signal(pilots: Complex) -> Real:
    """Each sample's power above the noise, and at least what could hide in the noise's spread."""
    signal: Real = np.maximum(power(pilots).mean((1, 2)) - 1, 0.5 * pilots[0].size ** -0.5)
    return signal
