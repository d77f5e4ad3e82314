"""The places at which a file's samples were taken, and shares of neighbours."""

import math
import re

import numpy as np

from airfed.common.arrays import Index, Real
from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile


def position_arrays(file: ArrayFile, counts: set[int]) -> list[str]:
    """Those named like positions, with coordinates for as many places as one of `counts`."""
    named = [name for name in file.arrays if re.search("pos|loc", name, re.IGNORECASE)]
    return [name for name in named if _coordinate_axis(file, name, counts) is not None]


def _coordinate_axis(file: ArrayFile, name: str, counts: set[int]) -> int | None:
    stored = file.find(name)
    shape = [size for size in stored.shape if size != 1]
    for axis in (-1, 0) if len(shape) > 1 and not stored.is_complex else ():
        if shape[axis] in {2, 3} and math.prod(shape) // shape[axis] in counts:
            return axis
    return None


def read_positions(file: ArrayFile, name: str | None, shape: tuple[int, ...]) -> tuple[str, Real]:
    """The array's name, and (user, sample, coordinate) from a row for each sample or each user."""
    users, samples = shape
    counts = {users * samples, users}
    if name is None:
        if len(names := position_arrays(file, counts)) != 1:
            raise BadInput(
                f"{file.path}: data.split = position needs a position for each sample. Name "
                f"their array in data.position ({' or '.join(names) or 'none is evident'})."
            )
        name = names[0]
    if (axis := _coordinate_axis(file, name, counts)) is None:
        raise BadInput(
            f"{file.path}: {name} is {file.find(name).shape}, but data.position needs 2 or 3 real "
            f"coordinates for each of the {users * samples} samples."
        )
    rows = np.moveaxis(file[name].squeeze(), axis, -1).astype(float)
    if rows.ndim > 2 and rows.shape[:-1] == (samples, users) != shape:
        rows = rows.swapaxes(0, 1)
    return name, np.broadcast_to(rows.reshape(users, -1, rows.shape[-1]), (*shape, rows.shape[-1]))


def regions(positions: Real, samples: Index, users: int) -> list[Index]:
    """Equal shares of neighbours, by cutting across the longest side again and again."""
    if users == 1 or not len(samples):
        return [samples] * users
    places = positions[samples]
    ranked = samples[np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")]
    cut = len(samples) * (near := users // 2) // users
    return regions(positions, ranked[:cut], near) + regions(positions, ranked[cut:], users - near)
