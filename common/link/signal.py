"""An update on the air, and the link that it crosses."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import norm

from airfed.common.arrays import PackedBits, Real
from airfed.common.scenario.sections.uplink import FLOAT_BITS


@dataclass(frozen=True)
class LinkState:
    """One device's gain after the receiver's beam, over the deviation of the complex noise."""

    amplitude: float = math.inf
    """Its real part, which is the root of the SNR if the receiver knows the channel."""
    quadrature: float = 0.0
    """Its imaginary part, which only an error in that knowledge leaves."""
    estimated_amplitude: float = math.inf
    """What the receiver takes it to be."""

    @classmethod
    def known(cls, amplitude: float) -> Self:
        return cls(amplitude, 0.0, amplitude)

    @property
    def ber(self) -> float:
        """Of coherent BPSK: Q(sqrt(2 SNR))."""
        return 0.5 * math.erfc(self.amplitude)


@dataclass(frozen=True)
class Signal:
    """`size` entries of `width` bits each."""

    size: int
    width: int
    payload: NDArray[Any]
    """Packed bits, most significant first; or float32 where `width` is 32."""
    scale: float | None = None
    """What the entries are multiplied by. It travels without error, as does `offset`."""
    offset: float | None = None
    """What is then added to them."""
    erased: PackedBits | None = None
    """Which entries the receiver knows to be lost. It is not sent."""
    soft: Real | None = None
    """For signs: the receiver's real value for each, in place of the bit. It is not sent."""

    @property
    def is_float(self) -> bool:
        return self.width == FLOAT_BITS

    @property
    def bits(self) -> int:
        return self.size * self.width

    @property
    def side_bits(self) -> int:
        return FLOAT_BITS * sum(scalar is not None for scalar in (self.scale, self.offset))

    def unpack(self) -> NDArray[np.uint8]:
        """(entry, bit) zeros and ones."""
        return np.unpackbits(self.payload, count=self.bits).reshape(self.size, self.width)

    def values(self, levels: Real) -> Real:
        """The entries, from the `levels` that the payload stands for. An erased one is 0."""
        values = levels if self.soft is None else self.soft
        if self.scale is not None:
            values = values * self.scale
        if self.offset is not None:
            values = values + self.offset
        if self.erased is not None:
            values = np.where(np.unpackbits(self.erased, count=self.size), 0, values)
        return values


def length(values: Real) -> float:
    """The Euclidean norm, by BLAS, which neither overflows nor underflows on the way."""
    return float(norm(values, check_finite=False))


def root_mean_square(values: Real) -> float:
    """In single precision, as a scale is sent."""
    return float(np.float32(length(values) / math.sqrt(len(values))))
