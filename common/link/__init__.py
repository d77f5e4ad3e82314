"""The uplink of one update: an encoder, then a channel."""

from dataclasses import dataclass
from typing import Self

from numpy.random import Generator

from airfed.common.arrays import Real
from airfed.common.link.channels import CHANNELS, Channel, LinkState
from airfed.common.link.encoders import Encoder, build_encoder
from airfed.common.link.signal import Signal
from airfed.common.scenario.sections.uplink import Uplink

__all__ = ["Link", "LinkState", "Signal"]


@dataclass(frozen=True)
class Link:
    """An encoder and a channel that make sense together."""

    encoder: Encoder
    channel: Channel

    @classmethod
    def from_settings(cls, uplink: Uplink) -> Self:
        return cls(build_encoder(uplink), CHANNELS[uplink.channel](uplink))

    def send(self, values: Real, state: LinkState, rng: Generator) -> Signal:
        """What the base station receives when a device sends `values`."""
        return self.channel.transmit(self.encoder.encode(values, rng), state, rng)
