"""The users' pooled covariance as part of a model, and the Wiener filters that it gives."""

import numpy as np
import torch
from scipy.linalg import eigh
from torch import nn

from airfed.common.arrays import Arrays, Complex, Real, power
from airfed.common.estimation.lmmse import MOST_FULL_SIZE

MOST_MODES = 512
LOADINGS = np.array([0, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 1])[:, None]
"""White shares of the covariance. Each sample takes the one under which it is most likely."""


class Spectrum(nn.Module):
    """A covariance's strongest eigenvectors; white at first. Its mean eigenvalue is 1."""

    vectors: torch.Tensor
    levels: torch.Tensor
    energy: torch.Tensor

    def __init__(self, size: int, kept: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(size, kept, 2))
        self.register_buffer("levels", torch.ones(kept))
        self.register_buffer("energy", torch.zeros(1))
        self.vectors[..., 0].fill_diagonal_(1)

    def learn(self, sums: Complex) -> None:
        size, kept, _ = self.vectors.shape
        energy = np.trace(sums).real
        levels, vectors = eigh(sums * (size / energy), subset_by_index=(size - kept, size - 1))
        self.vectors.copy_(torch.view_as_real(torch.tensor(vectors)))
        self.levels.copy_(torch.tensor(levels.clip(0)))
        self.energy.fill_(energy)

    @property
    def modes(self) -> Complex:
        return torch.view_as_complex(self.vectors).numpy()


class Covariance(nn.Module):
    """Filters for (sample, rx, tx) pilots with noise of unit variance."""

    def __init__(self, rx: int, tx: int, *, full: bool) -> None:
        super().__init__()
        self.rx, self.tx = Spectrum(rx, rx), Spectrum(tx, tx)
        assert not full or rx * tx <= MOST_FULL_SIZE
        self.full = Spectrum(rx * tx, min(rx * tx, MOST_MODES)) if full else None

    def learn(self, sums: Arrays) -> None:
        """From the users' `covariance_sums`, if any sent them."""
        for name, spectrum in self.named_children():
            if name in sums and isinstance(spectrum, Spectrum):
                spectrum.learn(sums[name])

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
        rows, vectors = pilots.reshape(len(pilots), -1), self.full.modes
        (size, kept), levels = vectors.shape, self.full.levels.numpy().astype(float)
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

    def quiet_power(self, pilots: Complex) -> Real:
        """Each sample's mean power in the quarter of the modes that the channels use least."""
        modes, levels = self._separable_modes(pilots)
        quiet = np.argsort(levels, kind="stable")[: max(1, len(levels) // 4)]
        level: Real = power(modes[:, quiet]).mean(1)
        return level

    def _separable_modes(self, pilots: Complex) -> tuple[Complex, Real]:
        modes = self.rx.modes.conj().T @ pilots @ self.tx.modes
        levels = np.outer(self.rx.levels.numpy(), self.tx.levels.numpy())
        return modes.reshape(len(pilots), -1), levels.ravel()


def _signal(pilots: Complex) -> Real:
    """Each sample's power above the noise, and at least what could hide in the noise's spread."""
    signal: Real = np.maximum(power(pilots).mean((1, 2)) - 1, 0.5 * pilots[0].size ** -0.5)
    return signal
