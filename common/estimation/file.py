"""Downlink channels from a user's file, and their division among users."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Index, Real, power
from airfed.common.errors import BadInput
from airfed.common.files import ArrayFile
from airfed.common.scenario.sections.estimation import Data

ORDER = ("user", "sample", "subcarrier", "rx", "tx")
HELD_OUT = 0.2
VALIDATED = 0.1
FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class ChannelFile:
    """The samples of `data.file` that are not all zero."""

    channels: Complex
    """(sample, subcarrier, rx, tx)."""
    owner: Index
    """(sample,) position on the file's user axis."""
    reading: str
    """How the file was understood, for the user to check."""

    @classmethod
    def read(cls, data: Data) -> Self:
        assert data.file is not None
        file = ArrayFile(data.file)
        name = data.variable or _only_complex_array(file)
        where = f"{data.file}: {name}"
        if not np.iscomplexobj(file[name]):
            raise BadInput(f"{where} is real, and channels are complex. Check data.variable.")
        axes = (data.axes or _evident_axes(file, name)).split()
        array: Any = file.channels(name, len(axes))
        if array.ndim != len(axes):
            raise BadInput(f"{where} is {array.shape}, but data.axes names {len(axes)} axes.")
        sizes = ", ".join(f"{size} {axis}" for size, axis in zip(array.shape, axes, strict=True))
        axes += [axis for axis in ORDER if axis not in axes]
        array = array.reshape(array.shape + (1,) * (len(ORDER) - array.ndim))
        array = array.transpose([axes.index(axis) for axis in ORDER])
        for axis, stated, size in (
            ("rx", data.rx, array.shape[3]),
            ("tx", data.tx, array.shape[4]),
        ):
            if stated not in {None, size}:
                raise BadInput(f"data.{axis} is {stated}, but {where} has {size}. Leave it out.")
        if array.shape[4] < 2 or not array.any():
            fault = "is all zero" if array.shape[4] > 1 else "has one tx antenna; check data.axes"
            raise BadInput(f"{where} {fault}.")

        channels = array.reshape(-1, *array.shape[2:])
        owner = np.arange(len(channels)) // array.shape[1]
        live = channels.any((1, 2, 3))
        channels = channels[live]
        if not channels.any((2, 3)).all():
            raise BadInput(f"{where} is zero on some subcarriers. Remove the unused ones.")
        dropped = f"; {np.sum(~live)} all-zero samples left out" if not live.all() else ""
        return cls(channels, owner[live], f"{data.file.name}: {name} as ({sizes}){dropped}")

    def shares(self, split: str, users: int, rng: Generator) -> list[Index]:
        """Each user's samples, in a random order."""
        if split == "user":
            shares = [np.flatnonzero(self.owner == user) for user in np.unique(self.owner)]
            if len(shares) != users:
                raise BadInput(
                    f"users is {users}, but data.split = user finds {len(shares)} in data.file."
                )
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


def _only_complex_array(file: ArrayFile) -> str:
    names = [name for name, array in file.arrays.items() if np.iscomplexobj(array)]
    if len(names) != 1:
        found = ", ".join(f"{name} {array.shape}" for name, array in file.arrays.items())
        raise BadInput(
            f"{file.path} holds {len(names)} complex arrays, among: {found or 'nothing'}. "
            "Name the channels in data.variable."
        )
    return names[0]


def _evident_axes(file: ArrayFile, name: str) -> str:
    """Samples go last in MATLAB and first elsewhere; taken only where the sizes bear it out."""
    shape, matlab = file[name].shape, file.path.suffix.lower() == ".mat"
    if len(shape) == 3:
        samples, rx, tx = (shape[2], *shape[:2]) if matlab else shape
        could_be_antennas = samples <= 1024 and samples.bit_count() == 1
        if samples >= 2 * tx >= 2 * rx and not could_be_antennas:
            return "rx tx sample" if matlab else "sample rx tx"
    raise BadInput(
        f"{file.path}: the axes of {name} {shape} are ambiguous. Name them in order, as in "
        'data.axes = "rx tx sample", out of: sample, user, subcarrier, rx, tx.'
    )
