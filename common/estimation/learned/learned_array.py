"""The base station's array as the path estimator learns it."""

import torch
from torch import Tensor, nn

from airfed.common.radio.antennas import PATTERN_TERMS, LinearArray, neighbours

SCALE_RATE = 3.0
"""Chosen by hand: the array's scale can grow or shrink tenfold in about 50 default steps."""


class LearnedArray(nn.Module):
    """The departures of the base station's array from an ideal one; all zero at first."""

    def __init__(self, size: int, *, patterns: bool, scaled: bool) -> None:
        """If `scaled`, one learned factor scales them all.

        It starts small, so that an array which is ideal already is spared the first steps' noise.
        """
        super().__init__()
        self.log_gain = nn.Parameter(torch.zeros(size, 2))
        self.coupling = nn.Parameter(torch.zeros(2, size, 2))
        self.offset = nn.Parameter(torch.zeros(size))
        self.pattern = nn.Parameter(torch.zeros(PATTERN_TERMS, size, 2)) if patterns else None
        self.log_scale = nn.Parameter(torch.zeros(1)) if scaled else None
        self._nominal = torch.tensor(LinearArray.ideal(size).position)
        self._neighbours = torch.tensor(neighbours(size))

    def forward(self) -> LinearArray:
        scale = 1.0 if self.log_scale is None else (SCALE_RATE * self.log_scale - 2).exp()

        def as_complex(pairs: Tensor) -> Tensor:
            return torch.view_as_complex(pairs.double()) * scale

        # Halved, a step in position turns the phase about as far as a step in gain does.
        return LinearArray(
            self._nominal + self.offset * scale / 2,
            as_complex(self.log_gain).exp(),
            as_complex(self.coupling) * self._neighbours,
            torch,
            pattern=None if self.pattern is None else as_complex(self.pattern) / 2,
        )
