"""An estimator: `model.name = "own_model:BeamShrinkage"`."""

import torch

from airfed.common.estimation.model import ChannelModel


class BeamShrinkage(ChannelModel):
    """Keeps the strong beams and fades the weak ones, along a learned curve."""

    def __init__(self, design):
        super().__init__(design)
        self.curve = torch.nn.Sequential(
            torch.nn.Linear(1, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1), torch.nn.Sigmoid()
        )

    def forward(self, inputs):
        """From noisy complex (sample, subcarrier, rx, tx) channels of unit power to clean ones."""
        beams = torch.fft.fft2(inputs, norm="ortho")
        level = beams.abs()
        above_floor = torch.log1p(level / level.flatten(1).median(1).values[:, None, None, None])
        return torch.fft.ifft2(beams * self.curve(above_floor[..., None])[..., 0], norm="ortho")
