"""Dictionaries of responses for a channel's three axes: subcarriers, rx ports and tx ports.

An atom of the whole channel is the outer product of one atom of each axis. Channels are
(sample, subcarrier, rx, tx), and their coefficients (sample, delay, rx beam, tx beam).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from airfed.common.arrays import Real
from airfed.common.estimation.ports import PortLayout

MOST_FREE_PORTS = 128
"""Chosen by hand: free atoms cost uplink bits by the square of the ports."""
ATOM_SCALE = 2.0
"""Chosen by hand: a larger one learns an unknown array sooner, and blurs a known one more."""
NEAR, WIDE = 0.5, 2.0
"""The deviations of two averages over neighbouring beams, in beam widths. Chosen by hand."""
GAIN_POINTS = 256
"""Learned gains across the band: one a subcarrier up to an 80 MHz Wi-Fi channel."""


def energy(values: Tensor) -> Tensor:
    return values.real.square() + values.imag.square()


def along(values: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Each of the last three axes times its own (old, new) matrix."""
    across, rx, tx = matrices
    values = values @ tx
    if rx.numel() > 1:
        values = rx.mT @ values
    if across.numel() > 1:
        values = (across.mT @ values.flatten(-2)).view(*values.shape[:-3], -1, *values.shape[-2:])
    return values


def coherence(atoms: Tensor) -> Tensor:
    """(atom, atom): how much of one atom's power shows in another."""
    return energy(atoms.detach() @ atoms.detach().mH)


@dataclass(frozen=True, eq=False)
class BeamGrid:
    """The oversampled DFT of one axis, which is a tight frame, and who neighbours whom in it."""

    atoms: Tensor
    """(beam, port), each of unit norm."""
    near: Tensor
    """(beam, beam) averages. `wide` also joins the two polarizations."""
    wide: Tensor

    @classmethod
    @cache
    @torch.inference_mode(False)  # Training uses the same tensors.
    def of(cls, layout: PortLayout, oversampling: int) -> Self:
        """For ports in their stacked order."""
        alone = np.eye(layout.polarizations)
        axes: list[tuple[Any, ...]] = [(alone, alone, np.full_like(alone, 1 / len(alone)))]
        for size in layout.shape:
            beams = oversampling * size if size > 1 else 1
            waves = np.exp(2j * np.pi * np.outer(np.arange(beams), np.arange(size)) / beams)
            blurs = (circular_blur(beams, width * oversampling) for width in (NEAR, WIDE))
            axes.append((waves / np.sqrt(size), *blurs))
        atoms, near, wide = (torch.tensor(reduce(np.kron, one)) for one in zip(*axes, strict=True))
        return cls(atoms.to(torch.complex64), near.float(), wide.float())

    @cached_property
    @torch.inference_mode(False)
    def coherence(self) -> Tensor:
        return coherence(self.atoms)


def circular_blur(points: int, deviation: float) -> Real:
    """(point, point): a Gaussian average around a circle."""
    offset = np.subtract.outer(np.arange(points), np.arange(points)) % points
    weights = np.exp(-0.5 * (np.minimum(offset, points - offset) / deviation) ** 2)
    # The far tails would be subnormal in single precision, and slow to compute with.
    weights[weights < 1e-12] = 0
    blur: Real = weights / weights.sum(0)
    return blur


class PortDictionary(nn.Module):
    """One array's responses. They start as its beam grid, and each port learns a gain.

    Up to `MOST_FREE_PORTS`, every entry also learns a departure of its own, so no geometry is
    needed. One learned factor scales all departures. It falls where the grid is right already,
    and so keeps out the noise of the vote.
    """

    def __init__(self, grid: BeamGrid) -> None:
        super().__init__()
        beams, ports = grid.atoms.shape
        self.grid, self.is_free = grid, 1 < ports <= MOST_FREE_PORTS
        if ports > 1:
            self.gain = nn.Parameter(torch.zeros(ports, 2))
        if self.is_free:
            self.departure = nn.Parameter(torch.zeros(beams, ports, 2))
            self.log_scale = nn.Parameter(torch.zeros(1))

    def forward(self, *, hold_scale: bool = False) -> Tensor:
        """(atom, port), each of unit norm. `hold_scale` leaves the gradient to the departures."""
        atoms, ports = self.grid.atoms, self.grid.atoms.shape[1]
        if ports == 1:
            return atoms
        gain = torch.view_as_complex(self.gain)
        if self.is_free:
            log_scale = self.log_scale.detach() if hold_scale else self.log_scale
            scale = ATOM_SCALE * ports**-0.5 * log_scale.exp()
            atoms = atoms + scale * torch.view_as_complex(self.departure)
        return _unit(atoms * (1 + (gain.detach() if hold_scale else gain) / 2))


class DelayDictionary(nn.Module):
    """Delays, seen through a learned gain across the band: filters, and guard subcarriers."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.zeros(GAIN_POINTS, 2))

    def forward(self, grid: BeamGrid) -> Tensor:
        count = grid.atoms.shape[1]
        places = (2 * torch.arange(count) + 1) * GAIN_POINTS // (2 * count)
        return _unit(grid.atoms * (1 + ATOM_SCALE * torch.view_as_complex(self.gain)[places]))


def _unit(atoms: Tensor) -> Tensor:
    return atoms * energy(atoms).sum(1, keepdim=True).rsqrt()
