"""NumPy arrays into and out of Flower's `ArrayRecord`."""

import io
import math
from functools import lru_cache
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord
from numpy.typing import NDArray

from airfed.common.arrays import Arrays, Real


def to_record(arrays: Arrays) -> ArrayRecord:
    record = ArrayRecord()
    for name, array in arrays.items():
        dtype, header = _header(array.dtype, array.shape)
        record[name] = Array(dtype, array.shape, "numpy.ndarray", header + array.tobytes())
    return record


def from_record(record: Any) -> Arrays:
    """The arrays may be read-only."""
    return {name: _read(array) for name, array in record.items()}


def flatten(record: Any) -> Real:
    """All of a record's arrays as one new single-precision vector."""
    return np.concatenate([_read(array).ravel() for array in record.values()], dtype=np.float32)


def unflatten(vector: Real, like: Any) -> ArrayRecord:
    """The reverse of `flatten`, with the names and shapes of the record `like`."""
    arrays, end = {}, 0
    for name, array in like.items():
        start, end = end, end + math.prod(array.shape)
        arrays[name] = vector[start:end].reshape(array.shape)
    return to_record(arrays)


@lru_cache(maxsize=1024)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[str, bytes]:
    """Flower holds an array as an .npy file, whose header costs more than a small update."""
    buffer = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return str(dtype), buffer.getvalue()


def _read(array: Array) -> NDArray[Any]:
    header = _header(dtype := np.dtype(array.dtype), array.shape)[1]
    if not array.data.startswith(header):
        return array.numpy()
    return np.frombuffer(array.data, dtype, offset=len(header)).reshape(array.shape)
