"""Bringing an array from the axis order that its owner declares into airfed's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from airfed.common.arrays import Complex
from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile

ANTENNAS = {"rx", "tx", "antenna", "element"}


@dataclass(frozen=True)
class Arranged:
    """An array in airfed's order."""

    array: Complex
    is_complex: bool
    """Whether the file gives imaginary parts."""
    reading: str
    """The file's axes with their lengths, for the user to check."""


def arrange(
    file: ArrayFile, name: str, axes: Sequence[str], order: Sequence[str], key: str
) -> Arranged:
    """The array `name`, whose `axes` the scenario key `key` states, with the axes `order`.

    An axis that is left out has length 1, and axes of one name are merged. A number picks
    that index, and `part` is an axis of the real and the imaginary part.
    """
    stored, axes = file.find(name), list(axes)
    if stored.cell_axes and axes[0] in ANTENNAS:
        # Cells never count antennas, so they are named last, as MATLAB's `cat` has them, or not.
        if len(axes) == len(stored.shape) - stored.cell_axes and "sample" not in axes[-1:]:
            axes += ["sample" if "sample" in order else "device"] * stored.cell_axes
        axes = axes[-stored.cell_axes :] + axes[: -stored.cell_axes]
    shape, where = file.padded(stored.shape, len(axes)), f"{file.path}: {name} is {stored.shape}"
    if len(shape) != len(axes):
        raise BadInput(f"{where}, but {key} names {len(axes)} axes.")
    for axis, size in zip(axes, shape, strict=True):
        if not size:
            raise BadInput(f"{where}, which is empty.")
        if axis.isdecimal() and int(axis) >= size:
            raise BadInput(f"{where}, but {key} picks index {axis} of {size}. Count from 0.")
        if axis == "part" and (size != 2 or stored.is_complex):
            raise BadInput(f"{where}, but part in {key} must be a real axis of length 2.")
    samples = frozenset(at for at, axis in enumerate(axes) if axis == "sample")
    array = file.read(name, may_differ=samples).reshape(shape)

    with file.reading():
        array = array[tuple(int(axis) if axis.isdecimal() else slice(None) for axis in axes)]
        kept = [axis for axis in axes if not axis.isdecimal()]
        if "part" in kept:
            real, imaginary = np.moveaxis(array, kept.index("part"), 0)
            array = real + 1j * imaginary
            kept.remove("part")
        groups = [[at for at, axis in enumerate(kept) if axis == wanted] for wanted in order]
        sizes = [math.prod(array.shape[at] for at in group) for group in groups]
        moved = array.transpose([at for group in groups for at in group])
        arranged = np.ascontiguousarray(moved, np.complex128).reshape(sizes)
    words = (
        f"index {axis} of {size}" if axis.isdecimal() else f"{size} {axis}"
        for axis, size in zip(axes, shape, strict=True)
    )
    return Arranged(arranged, np.iscomplexobj(array), f"{name} as ({', '.join(words)})")
