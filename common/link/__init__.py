"""The uplink of one update: an encoder, then a channel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from numpy.random import Generator

from airfed.common.arrays import Real
from airfed.common.link.aircomp import AirCompChannel
from airfed.common.link.channels import (
    AwgnChannel,
    BinarySymmetricChannel,
    Channel,
    ErasureChannel,
    RadioChannel,
)
from airfed.common.link.encoders import Encoder, build_encoder
from airfed.common.link.signal import LinkState, Signal
from airfed.common.registry import Registry
from airfed.common.scenario.sections.uplink import Uplink

__all__ = ["Link", "LinkState", "Signal"]

CHANNELS = Registry[Callable[[Uplink], Channel]](
    "uplink.channel",
    {
        "radio": RadioChannel,
        "aircomp": AirCompChannel,
        "ideal": Channel,
        "awgn": AwgnChannel,
        "erasure": ErasureChannel,
        "ber": BinarySymmetricChannel,
    },
    Channel,
)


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
