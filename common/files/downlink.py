"""Downlink channels from a user's file, and their division among users."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Index, Real, power
from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.axes import arrange
from airfed.common.files.axis_names import AXES, FileLayout
from airfed.common.files.layouts import evident_axes, only_array

HELD_OUT = 0.2
VALIDATED = 0.1
FEWEST_SAMPLES = 3
MOST_ANTENNAS = 1024


@dataclass(frozen=True)
class ChannelFile:
    """The samples of `data.file` that are not all zero."""

    channels: Complex
    """(sample, subcarrier, rx, tx)."""
    owner: Index
    """(sample,) position on the file's user axis."""
    positions: Real | None
    """(sample, coordinate), where users are to be formed by position."""
    reading: str
    """How the file was understood, for the user to check."""

    @classmethod
    def read(cls, data: FileLayout) -> Self:
        file = ArrayFile(data.file)
        in_parts = "part" in (data.axes or "")
        name = data.variable or only_array(file, in_parts=in_parts)
        where = f"{data.file}: {name}"
        if not file.find(name).is_complex and not in_parts:
            raise BadInput(
                f"{where} is real, and channels are complex. Check data.variable, or name the "
                'axis of its real and imaginary parts "part" in data.axes.'
            )
        axes = (data.axes or evident_axes(file, name)).split()
        if data.split == "user" and "user" not in axes:
            raise BadInput(f"{where}: data.split = user needs an axis named user in data.axes.")
        arranged = arrange(file, name, axes, AXES, "data.axes")
        array = arranged.array
        _check_antennas(data, array.shape, where)
        sounded: Any = array.any((3, 4))
        if not sounded.any():
            raise BadInput(f"{where} is all zero.")

        live, used = sounded.any(2), sounded.any((0, 1))
        if not sounded[live][:, used].all():
            raise BadInput(f"{where} is zero on subcarriers that other samples use. Remove those.")
        left_out = {
            "users": np.sum(~live.any(1)),
            "samples": np.sum(~live[live.any(1)]),
            "subcarriers": np.sum(~used),
        }
        notes = [f"{count} all-zero {what} left out" for what, count in left_out.items() if count]
        positions = None
        if data.split == "position":
            source, everywhere = _positions(file, data.position, live.shape)
            positions = everywhere[live]
            notes.append(f"positions from {source}")
        with file.reading():
            channels = array.reshape(-1, *array.shape[2:]) if live.all() else array[live]
            channels = channels if used.all() else channels[:, used]
        reading = "; ".join([f"{data.file.name}: {arranged.reading}", *notes])
        return cls(channels, np.nonzero(live)[0], positions, reading)

    @property
    def owners(self) -> Index:
        """The users on the file's user axis who have samples."""
        return np.unique(self.owner)

    def shares(self, split: str, users: int, rng: Generator) -> list[Index]:
        """Each user's samples, in a random order."""
        shares: list[Index]
        if split == "user":
            shares = [np.flatnonzero(self.owner == user) for user in self.owners]
            if len(shares) != users:
                raise BadInput(
                    f"users is {users}, but data.split = user finds {len(shares)} in data.file "
                    f"({self.reading}). Leave users out."
                )
        elif split == "own":
            # A deployed device's private file, of which no other user has anything.
            shares = [np.arange(len(self.owner))] * users
        elif self.positions is not None:
            shares = _regions(self.positions, np.arange(len(self.owner)), users)
        else:
            rank = self._directions() if split == "direction" else rng.random(len(self.owner))
            shares = np.array_split(np.argsort(rank, kind="stable"), users)
        if (fewest := min(map(len, shares))) < FEWEST_SAMPLES:
            raise BadInput(
                f"data.file leaves one of the {users} users {fewest} samples, and each needs "
                f"{FEWEST_SAMPLES} ({self.reading}). Lower users, or check data.axes."
            )
        return [rng.permutation(share) for share in shares]

    def _directions(self) -> Real:
        """Each sample's strongest beam at the base station."""
        beams = 4 * self.channels.shape[-1]
        spectra = [power(np.fft.fft(sample, beams)).sum((0, 1)) for sample in self.channels]
        directions: Real = np.fft.fftfreq(beams)[np.argmax(spectra, -1)]
        return directions


def divide(share: Index) -> tuple[Index, Index, Index]:
    """A user's samples as those for training, validation and the test."""
    tested = max(1, round(HELD_OUT * len(share)))
    validated = max(1, round(VALIDATED * len(share)))
    return share[tested + validated :], share[tested : tested + validated], share[:tested]


def _check_antennas(data: FileLayout, shape: tuple[int, ...], where: str) -> None:
    for axis, stated, size in (("rx", data.rx, shape[3]), ("tx", data.tx, shape[4])):
        if stated not in {None, size}:
            raise BadInput(f"data.{axis} is {stated}, but {where} has {size}. Leave it out.")
        if size > MOST_ANTENNAS:
            raise BadInput(
                f"{where} has {size} {axis} antennas; the limit is {MOST_ANTENNAS}. "
                "Check data.axes."
            )
    if shape[4] < 2:
        raise BadInput(f"{where} has one tx antenna; check data.axes.")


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


def _positions(file: ArrayFile, name: str | None, shape: tuple[int, ...]) -> tuple[str, Real]:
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


def _regions(positions: Real, samples: Index, users: int) -> list[Index]:
    """Equal shares of neighbours, by cutting across the longest side again and again."""
    if users == 1 or not len(samples):
        return [samples] * users
    places = positions[samples]
    ranked = samples[np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")]
    cut = len(samples) * (near := users // 2) // users
    return _regions(positions, ranked[:cut], near) + _regions(positions, ranked[cut:], users - near)
