"""Bringing an array from the axis order that its owner declares into airfed's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airfed.common.arrays import Complex, Index
from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.axis_names import factors, named_axes

ANTENNAS = {"rx", "tx", "antenna", "element"}


@dataclass(frozen=True)
class Arranged:
    """An array in airfed's order. It stays as it is stored; only what is taken is copied."""

    view: NDArray[Any]
    """The stored numbers, with their axes in order, and then an axis of paths and one of parts."""
    merged: Sequence[int]
    """How many axes of the view make up each of airfed's."""
    reading: str
    """The file's axes with their lengths, for the user to check."""

    @property
    def is_complex(self) -> bool:
        """Whether the file gives imaginary parts."""
        return np.iscomplexobj(self.view) or self.view.shape[-1] == 2

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(math.prod, self._groups))

    def take(self, *indices: Index) -> Complex:
        """Complex doubles at these indices of the first axes, which broadcast. None gives all."""
        groups = zip(indices, self._groups, strict=False)
        taken = self.view[tuple(at for one in groups for at in np.unravel_index(*one))]
        taken = taken[..., 0] + 1j * taken[..., 1] if taken.shape[-1] == 2 else taken[..., 0]
        taken = taken.sum(-1, complex) if taken.shape[-1] > 1 else taken[..., 0]
        outer = np.broadcast_shapes(*map(np.shape, indices))
        return np.ascontiguousarray(taken, complex).reshape(outer + self.shape[len(indices) :])

    @cached_property
    def _groups(self) -> list[tuple[int, ...]]:
        ends = pairwise(accumulate(self.merged, initial=0))
        return [self.view.shape[start:stop] for start, stop in ends]


def arrange(
    file: ArrayFile,
    name: str,
    axes: Sequence[str],
    order: Sequence[str],
    key: str,
    *,
    copies: int | None = 1,
) -> Arranged:
    """The array `name`, whose `axes` the scenario key `key` states, with the axes `order`.

    An axis that is left out has length 1, and axes of one name are merged. A number picks
    that index, `part` is an axis of the real and the imaginary part, and `path` is summed.
    Memory must hold so many `copies` of it in double precision. With None, the caller takes
    it piece by piece, and so must itself check that it is finite.
    """
    stored, axes = file.find(name), list(axes)
    if stored.cell_axes and factors(axes[0])[0][0] in ANTENNAS:
        # Cells never count antennas, so they are named last, as MATLAB's `cat` has them, or not.
        if len(axes) == len(stored.shape) - stored.cell_axes and "sample" not in axes[-1:]:
            axes += ["sample" if "sample" in order else "device"] * stored.cell_axes
        axes = axes[-stored.cell_axes :] + axes[: -stored.cell_axes]
    shape, where = file.padded(stored.shape, len(axes)), f"{file.path}: {name} is {stored.shape}"
    if len(shape) != len(axes):
        raise BadInput(f"{where}, but {key} names {len(axes)} axes.")
    if 0 in shape:
        raise BadInput(f"{where}, which is empty.")
    uneven = frozenset(at for at, axis in enumerate(axes) if axis in {"sample", "path"})
    lengths = [_lengths(*one, f"{where}, but in {key}") for one in zip(axes, shape, strict=True)]
    axes, shape = named_axes(axes), tuple(size for group in lengths for size in group)
    for axis, size in zip(axes, shape, strict=True):
        if axis.isdecimal() and int(axis) >= size:
            raise BadInput(f"{where}, but {key} picks index {axis} of {size}. Count from 0.")
        if axis == "part" and (size != 2 or stored.is_complex):
            raise BadInput(f"{where}, but part in {key} must be a real axis of length 2.")
    array = file.read(name, may_differ=uneven, copies=copies).reshape(shape)

    order = [*order, "path", "part"]
    absent = [axis for axis in order if axis not in axes]
    picks = (int(axis) if axis.isdecimal() else slice(None) for axis in axes)
    array = array[(*picks, *[None] * len(absent))]
    kept = [axis for axis in axes if not axis.isdecimal()] + absent
    groups = [[at for at, axis in enumerate(kept) if axis == wanted] for wanted in order]
    words = (
        f"index {axis} of {size}" if axis.isdecimal() else f"{size} {axis}"
        for axis, size in zip(axes, shape, strict=True)
    )
    return Arranged(
        array.transpose([at for group in groups for at in group]),
        [len(group) for group in groups[:-2]],
        f"{name} as ({', '.join(words)})",
    )


def _lengths(word: str, size: int, where: str) -> list[int]:
    """Of the axes that were flattened into one of `size`. One may be left to follow from it."""
    stated = [length for _, length in factors(word)]
    rest, remainder = divmod(size, math.prod(filter(None, stated)))
    if remainder or (rest != 1 and None not in stated):
        raise BadInput(f"{where}, the lengths of {word} cannot multiply to {size}.")
    return [length or rest for length in stated]
