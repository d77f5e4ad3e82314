"""Array types, and the two operations on complex arrays that every model here needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Real: TypeAlias = NDArray[np.floating[Any]]
Complex: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Index: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
PackedBits: TypeAlias = NDArray[np.uint8]
Arrays: TypeAlias = dict[str, NDArray[Any]]


def complex_normal(rng: Generator, shape: tuple[int, ...]) -> Complex:
    """Independent CN(0, 1) entries."""
    entries: Complex = (rng.standard_normal((*shape, 2)) * np.sqrt(0.5)).view(np.complex128)[..., 0]
    return entries


def power(values: Complex) -> Real:
    """The squared magnitude of each entry."""
    return values.real**2 + values.imag**2
