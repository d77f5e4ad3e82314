"""Weighs several estimates of one channel against each other, beam by beam."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from airfed.common.estimation.learned.beamspace_mixer import NOISE_REACH
from airfed.common.estimation.learned.dictionary import BeamGrid, along, energy
from airfed.common.estimation.learned.pointwise import Pointwise, block_mean


class Combiner(nn.Module):
    """One small network sees how far the estimates are from the pilots and from the first one.

    It knows no direction, so what one user teaches serves all. The first estimate, corrected to
    explain the pilots exactly, is one more candidate.
    """

    def __init__(self, estimates: int) -> None:
        super().__init__()
        self.logits = Pointwise(6 * estimates + 1, estimates + 1)

    def forward(
        self, estimates: Tensor, misses: Tensor, grids: Sequence[BeamGrid], first_logits: Tensor
    ) -> Tensor:
        """From (estimate, sample, subcarrier, rx, tx), and what each leaves of the pilots.

        The network corrects the (sample, candidate) `first_logits`.
        """
        first_logits = first_logits[..., None, None, None]
        analysis = [grid.atoms.mH for grid in grids]
        others = torch.cat([estimates[1:] - estimates[0], misses[:1]])
        beams = along(torch.cat([others, estimates[:1], misses[1:]]), analysis)
        powers, count = energy(beams), len(estimates)
        near = along(powers, [grid.near for grid in grids])
        # Strong beams differ by orders of magnitude that matter little.
        features = [(one + 0.1).log().asinh() * 3 for one in (powers, near, block_mean(powers))]
        flat = [first_logits[:, 1], *(one for scale in features for one in scale)]
        logits = self.logits(flat) + first_logits
        # Or else the smallest weight on a wrong estimate would outweigh the noise at some SNR.
        missed = [powers[count - 1], *powers[count + 1 :], torch.zeros_like(powers[0])]
        weights = (logits - 2 * (torch.stack(missed, 1) / NOISE_REACH).log1p()).softmax(1)
        change = (weights[:, 1:].transpose(0, 1) * beams[:count]).sum(0)
        redundancy = change[0].numel() / estimates[0, 0].numel()
        return estimates[0] + along(change / redundancy, [grid.atoms for grid in grids])
