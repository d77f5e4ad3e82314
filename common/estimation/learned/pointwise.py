"""A small network that every point of a grid shares."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

HIDDEN = 16
"""Chosen by hand: time grows with it at every point."""
GAIN = 3.0
"""Chosen by hand: inputs are divided and outputs multiplied by it, so one step size suits all."""


class Pointwise(nn.Module):
    """Two layers, whose output is zero at first."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(features, HIDDEN), nn.Linear(HIDDEN, outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """(sample, output, ...) from log powers that each broadcast to (sample, ...)."""
        shape = np.broadcast_shapes(*(one.shape for one in features))
        stacked = torch.stack([one.expand(shape) for one in features], 1)
        hidden = nn.functional.silu(_layer(self.hidden, stacked.flatten(2), 1 / GAIN, 1))
        return _layer(self.output, hidden, GAIN, GAIN).view(shape[0], -1, *shape[1:])


def block_mean(values: Tensor) -> Tensor:
    """Over the last three axes."""
    return values.mean((-3, -2, -1), keepdim=True)


def _layer(layer: nn.Linear, inputs: Tensor, scale: float, bias_scale: float) -> Tensor:
    """With the points last, which spares a copy of them."""
    weight = layer.weight.expand(len(inputs), -1, -1)
    return torch.baddbmm(layer.bias[:, None], weight, inputs, beta=bias_scale, alpha=scale)
