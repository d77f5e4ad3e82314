"""What makes one seed give the same bits on every engine."""

import zlib

import numpy as np
from numpy.random import Generator


def stream(seed: int, purpose: str, user: int = 0, round_: int = 0) -> Generator:
    """The random stream for one purpose, which no other draw can disturb."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), user, round_, seed])
