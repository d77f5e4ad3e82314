"""Turning a gradient into bits or floats, and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import PackedBits, Real
from airfed.common.errors import BadInput
from airfed.common.link.signal import Signal, root_mean_square
from airfed.common.parts import Part
from airfed.common.registry import Registry
from airfed.common.scenario.schema import Options
from airfed.common.scenario.sections.uplink import FLOAT_BITS, Uplink
from airfed.common.seeding import random_integers

SIGNS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1).astype(np.float32) * 2 - 1
RANGES = 0.5 ** np.arange(0, 7, 0.5)
"""The shares of the largest magnitude that a quantizer's range is chosen from, 3 dB apart."""


@dataclass(frozen=True)
class Encoder(Part, ABC):
    """Turns an update into a signal on the device, and back at the base station."""

    uplink: Uplink

    @property
    def width(self) -> int:
        assert self.uplink.bits is not None
        return self.uplink.bits

    @abstractmethod
    def encode(self, values: Real, rng: Generator) -> Signal: ...

    def encode_nearest(self, values: Real, rng: Generator) -> Signal:
        """Under error feedback, which makes up for a bias, a small error is all that counts."""
        return self.encode(values, rng)

    def levels(self, signal: Signal) -> Real:
        """The entries that the payload stands for, before scaling and erasure."""
        return signal.payload if signal.is_float else unpack_signs(signal.payload, signal.size)

    def decode(self, signal: Signal) -> Real:
        return signal.values(self.levels(signal))

    def validate(self, signal: Signal) -> None:
        """Raises ValueError for a reply that this encoder cannot have made."""


class DenseEncoder(Encoder):
    """Spends `uplink.bits` bits on each entry."""

    def validate(self, signal: Signal) -> None:
        if (signal.size, signal.width, signal.position_bits) != (signal.length, self.width, 0):
            raise ValueError(f"{signal.size} entries of {signal.width} bits")
        if signal.soft is not None and signal.width > 1:
            raise ValueError("soft values for other entries than signs")


class FloatEncoder(DenseEncoder):
    """Single precision."""

    def encode(self, values: Real, rng: Generator) -> Signal:
        return Signal(len(values), self.width, values.astype(np.float32))


class SignEncoder(DenseEncoder):
    """The sign of each entry, after uniform noise of up to `uplink.dither` times their rms.

    A plain sign says as much for a tiny entry as for a large one, so where users' gradients
    differ, those with nothing at stake outvote the one who has. With the noise, the expected
    sign of a small entry is proportional to it.
    """

    def encode(self, values: Real, rng: Generator) -> Signal:
        if not (reach := self.uplink.dither and self.uplink.dither * root_mean_square(values)):
            return Signal(len(values), self.width, pack_signs(values, rng))
        # Odd 16-bit integers are symmetric about 0, and four times cheaper than floats.
        noise = random_integers(rng, len(values), np.int16)
        noise |= 1
        return Signal(
            len(values), self.width, np.packbits(values > noise * np.float32(reach / 2**15))
        )


class ScaledSignEncoder(DenseEncoder):
    """The sign of each entry, times their mean magnitude, which leaves the least error."""

    def encode(self, values: Real, rng: Generator) -> Signal:
        scale = float(np.abs(values).mean(dtype=np.float32))
        return Signal(len(values), self.width, pack_signs(values, rng), scale)


class UniformEncoder(DenseEncoder):
    """2^width evenly spaced levels from minus to plus the largest magnitude.

    The code is plain binary, so each bit adds or takes a fixed amount: flips at the rate p
    shrink the expected value by 1 - 2p and leave no other bias.
    """

    def encode(self, values: Real, rng: Generator) -> Signal:
        scale = float(np.float32(np.abs(values).max()))
        position = (values.astype(float) / (scale or 1) + 1) * (2**self.width - 1) / 2
        # Zero lies midway between two levels, and must not always be rounded the same way.
        nearest = np.where(
            rng.random(len(values)) < 0.5, np.floor(position + 0.5), np.ceil(position - 0.5)
        )
        bits = (nearest.astype(np.uint16)[:, None] & self._place_values()) > 0
        return Signal(len(values), self.width, np.packbits(bits), scale)

    def encode_nearest(self, values: Real, rng: Generator) -> Signal:
        """A few large entries would spread the levels far apart, so the range is cut."""
        magnitudes = np.abs(values).astype(float)
        limits = magnitudes.max() * RANGES

        def error(limit: float) -> float:
            spacing = 2 * limit / (2**self.width - 1)
            level = np.minimum((np.floor(magnitudes / spacing) + 0.5) * spacing, limit)
            return float(np.square(magnitudes - level).sum())

        limit = min(limits.tolist(), key=error) if limits[0] else 0.0
        return self.encode(values.clip(-limit, limit), rng)

    def levels(self, signal: Signal) -> Real:
        levels: Real = signal.unpack() @ self._place_values() * (2 / (2**self.width - 1)) - 1
        return levels

    def _place_values(self) -> np.typing.NDArray[np.uint16]:
        return (2 ** np.arange(self.width)[::-1]).astype(np.uint16)


def pack_signs(values: Real, rng: Generator) -> PackedBits:
    """One bit an entry, set where it is positive. A zero tosses a coin."""
    positive, tied = values > 0, np.flatnonzero(values == 0)
    positive[tied] = rng.random(len(tied)) < 0.5
    return np.packbits(positive)


def unpack_signs(bits: PackedBits, size: int) -> Real:
    return np.take(SIGNS_OF_BYTE, bits, 0).ravel()[:size]


ENCODERS = Registry[Callable[[Uplink], Encoder]](
    "uplink.encoder",
    {
        "sign": SignEncoder,
        "scaled-sign": ScaledSignEncoder,
        "uniform": UniformEncoder,
        "float": FloatEncoder,
    },
    Encoder,
)


def build_encoder(uplink: Uplink, options: Options) -> Encoder:
    assert uplink.bits is not None
    fitting = {1: "sign", FLOAT_BITS: "float"}.get(uplink.bits, "uniform")
    build = ENCODERS.configured(fitting if uplink.encoder == "auto" else uplink.encoder, options)
    if uplink.encoder.removeprefix("scaled-") in {"sign", "uniform", "float"} - {fitting}:
        raise BadInput(
            f"uplink.encoder is {uplink.encoder}, but uplink.bits = {uplink.bits} is {fitting}."
        )
    return build(uplink)
