"""An update on the air."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airfed.common.arrays import PackedBits
from airfed.common.scenario.sections.uplink import FLOAT_BITS

SCALE_BITS = 32


@dataclass(frozen=True)
class Signal:
    """`size` entries of `width` bits each."""

    size: int
    width: int
    payload: NDArray[Any]
    """Packed bits, most significant first; or float32 where `width` is 32."""
    scale: float | None = None
    """What the entries are multiplied by. It travels without error."""
    erased: PackedBits | None = None
    """Which entries the receiver knows to be lost. It is not sent."""

    @property
    def is_float(self) -> bool:
        return self.width == FLOAT_BITS

    @property
    def bits(self) -> int:
        return self.size * self.width

    def unpack(self) -> NDArray[np.uint8]:
        """(entry, bit) zeros and ones."""
        return np.unpackbits(self.payload, count=self.bits).reshape(self.size, self.width)
