"""What every trained estimator has in common."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from airfed.common.arrays import Complex, Real
from airfed.common.estimation.noise import estimate_noise_var
from airfed.common.estimation.pilots import (
    PilotScheme,
    chirp_precoder,
    dft_patterns,
    dft_precoder,
    mean_power,
    on_off_patterns,
    per_sample,
)

ENTRIES_AT_ONCE = 2**18
"""Chosen by hand: larger batches save overhead, and take more memory."""


@dataclass(frozen=True)
class Design:
    """All that building a model takes. The fields are the scenario keys of the same names."""

    rx: int
    """Rows of a channel: a user's antennas, or 1 + the elements of a RIS."""
    tx: int
    name: str = "paths"
    pilots: int | None = None
    pilot_design: str = "chirp"
    ris: str = "none"
    leakage: float = 0.0
    insertion_loss: float = 0.0
    gate: bool = False
    full_covariance: bool = False
    filters: int | None = None
    units: int = 1024
    dropout: float = 0.5
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def sounding(self) -> PilotScheme:
        patterns = precoder = None
        if self.ris == "on-off":
            patterns = on_off_patterns(self.rx - 1, self.leakage, self.insertion_loss)
        elif self.ris == "dft":
            patterns = dft_patterns(self.rx - 1, self.insertion_loss)
        if self.pilots and self.pilots < self.tx:
            design = chirp_precoder if self.pilot_design == "chirp" else dft_precoder
            precoder = design(self.tx, self.pilots)
        return PilotScheme(patterns, precoder)


DESIGN = TypeAdapter(Design)


@dataclass(frozen=True)
class Batch:
    """Training samples: (sample, subcarrier, rx, pilot) pilots, and their labels."""

    pilots: Complex
    noise_var: Real
    labels: Complex
    pooled: Complex | None = None
    """(sample, rx, tx): what each realization put into the users' covariance, or zero."""


class ChannelModel(nn.Module):
    """An estimator that learns. A subclass needs only `forward`.

    That maps the paper's input, a complex (sample, subcarrier, rx, tx) tensor scaled to unit
    power, to the channels on the same scale. The loss is the paper's (7), for each entry.
    """

    subcarriers: ClassVar[int] = 1
    """How many adjacent ones a sample should hold, at least."""
    takes_any_rx = False
    """Whether it also serves users with another number of antennas than it was trained for."""
    uses_noise_var = False
    activations = 0
    """Numbers that training keeps for each entry of a batch, for the check on memory."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design

    def loss(self, batch: Batch) -> Tensor:
        inputs, scale = self._inputs(batch.pilots)
        error = self(inputs) - torch.tensor(batch.labels / scale, dtype=torch.complex64)
        return torch.view_as_real(error).square().sum(-1).mean()

    def stages(self, pilots: Complex, noise_var: Real) -> tuple[Complex, Complex]:
        """One batch's estimates, and the same before any step that would hide a divergence."""
        inputs, scale = self._inputs(pilots)
        estimates = self(inputs).numpy() * scale
        return estimates, estimates

    def noise_var(self, pilots: Complex) -> Real:
        """Each sample's noise variance, where it is not known."""
        return estimate_noise_var(pilots)

    @torch.inference_mode()
    def estimate(self, pilots: Complex, noise_var: Real | None = None) -> Complex:
        """Channels from (sample, subcarrier, rx, pilot) pilots of any scale."""
        if noise_var is None:
            noise_var = self.noise_var(pilots)
        step = max(1, ENTRIES_AT_ONCE // pilots[0].size)
        batches = (np.split(part, range(step, len(pilots), step)) for part in (pilots, noise_var))
        return np.concatenate([estimates for estimates, _ in map(self.stages, *batches)])

    def get_extra_state(self) -> Tensor:
        """A model file holds its design, so that it can be used without its scenario."""
        text = DESIGN.dump_json(self.design, exclude=None if self.design.options else {"options"})
        return torch.frombuffer(bytearray(text), dtype=torch.uint8)

    def set_extra_state(self, state: Any) -> None:
        """The design has been read already, to build this model."""

    def _inputs(self, pilots: Complex) -> tuple[Tensor, Real]:
        """G of equation (23), or the frames of a RIS as they are received."""
        inputs = PilotScheme(precoder=self.design.sounding.precoder).least_squares(pilots)
        scale = per_sample(np.sqrt(mean_power(inputs)), inputs)
        return torch.tensor(inputs / scale, dtype=torch.complex64), scale
