"""A mixture of zero-mean Gaussians of low rank, learned by gradients of its likelihood."""

import torch
from torch import Tensor, nn

from airfed.common.estimation.learned.dictionary import energy

MOST_ENTRIES = 1024
"""Chosen by hand: beyond it, `MOST_FACTORS` leaves too low a rank to be of use."""
COMPONENTS, MOST_FACTORS = 16, 2**15
"""Chosen by hand. The second bounds the complex weights, each of which costs two bits a vote."""
SMOOTHING = 0.03
"""The likelihood is of channels with this much noise: less is more exact, and learns slower."""
TEMPERING = 0.2
"""Chosen by hand: softer assignments than Bayes' keep every component in use."""


class LowRankMixture(nn.Module):
    """Of channels of unit mean power. Component k has the covariance F_k^T F_k* + floor_k I."""

    def __init__(self, entries: int) -> None:
        super().__init__()
        # Small arrays are often rich in every direction, and can afford more of the full rank.
        rank = min(entries * 3 // 4 if entries <= 32 else entries // 2, MOST_FACTORS // entries)
        components = min(COMPONENTS, MOST_FACTORS // (rank * entries))
        self.factors = nn.Parameter(0.1 * torch.randn(components, rank, entries, 2))
        self.log_floor = nn.Parameter(torch.zeros(components))

    def forward(self, pilots: Tensor) -> Tensor:
        """The conditional mean of each row of (row, entry) pilots with unit noise."""
        factors, floor = self._parts()
        levels, turns = torch.linalg.eigh(factors @ factors.mH)
        levels = levels.clamp(min=1e-6)
        modes = ((turns.mH @ factors) * levels.rsqrt()[..., None]).flatten(0, 1)
        signal = (energy(pilots).mean(1, keepdim=True) - 1).clamp(min=0.1)
        parts = (pilots @ modes.mH).unflatten(1, levels.shape)
        outside = signal * floor + 1
        inside = signal[..., None] * levels + outside[..., None]
        contrast = 1 / inside - 1 / outside[..., None]
        surprise = energy(pilots).sum(1, keepdim=True) / outside
        surprise += (energy(parts) * contrast + inside.log()).sum(2)
        surprise += (pilots.shape[1] - levels.shape[1]) * outside.log()
        weights = (-surprise).clamp(min=-surprise.amin(1, keepdim=True) - 30).softmax(1)
        noise = (parts * (weights[..., None] * contrast)).flatten(1) @ modes
        estimates: Tensor = pilots - noise - pilots * (weights / outside).sum(1, keepdim=True)
        return estimates

    def loss(self, channels: Tensor, noise_var: Tensor) -> Tensor:
        """The negative log likelihood of (row, entry) channels that hold (row, 1) noise."""
        signal = torch.maximum(energy(channels).mean(1, keepdim=True) - noise_var, noise_var / 2)
        channels, noise = channels * signal.rsqrt(), noise_var / signal
        smoothing = noise.mean().clamp(min=SMOOTHING)
        factors, floor = self._parts()
        floor, (count, rank, entries) = floor + smoothing, factors.shape
        root = torch.linalg.cholesky(factors @ factors.mH / floor[:, None, None] + torch.eye(rank))
        whitened = torch.linalg.solve_triangular(root, factors, upper=False)
        inside = energy(channels @ whitened.flatten(0, 1).mH).view(-1, count, rank).sum(2)
        # The noise that a row lacks, or has too much of, enters by its expectation.
        trace = (entries - energy(whitened).sum((1, 2)) / floor) / floor
        surprise = (energy(channels).sum(1, keepdim=True) - inside / floor) / floor
        surprise = surprise + (smoothing - noise) * trace + entries * floor.log()
        surprise = surprise + 2 * root.diagonal(dim1=1, dim2=2).real.log().sum(1)
        # Shares far below the largest would be subnormal, and slow to compute with.
        tempered = -TEMPERING * surprise
        tempered = tempered.clamp(min=tempered.detach().amax(1, keepdim=True) - 30)
        loss: Tensor = -tempered.logsumexp(1).mean() / entries
        return loss

    def _parts(self) -> tuple[Tensor, Tensor]:
        factors = torch.view_as_complex(self.factors) * (2 * self.factors.shape[1] ** -0.5)
        return factors, (3 * self.log_floor - 1).exp() + 1e-4
