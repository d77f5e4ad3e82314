"""Downlink channels from a user's file, and their division among users."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Arrays, Complex, Index, Real
from airfed.common.errors import BadInput, RunFailed
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.axes import Arranged, arrange
from airfed.common.files.axis_names import AXES, FileLayout, named_axes
from airfed.common.files.copies import originals
from airfed.common.files.layouts import evident_axes, holds_paths, likely_axes, only_array
from airfed.common.files.noise_var import looks_like_pilots
from airfed.common.files.positions import read_positions, regions
from airfed.common.files.shared import made_once
from airfed.common.files.stored import LARGE_BYTES
from airfed.common.files.survey import Survey

HELD_OUT = 0.2
VALIDATED = 0.1
FEWEST_SAMPLES = 3
MOST_ANTENNAS = 1024


@dataclass(frozen=True)
class ChannelFile:
    """The samples of `data.file` that are neither all zero nor a copy of an earlier one.

    They are indices into the array as it is stored, which is never copied as a whole.
    """

    stored: Arranged
    """(user, sample, subcarrier, rx, tx), with a `reading` that tells what was left out."""
    owner: Index
    """(sample,) position on the file's user axis."""
    row: Index
    """(sample,) position on its sample axis."""
    subcarriers: Index
    """Those that are not all zero."""
    places: Real
    """(sample, coordinate) by which users are formed: the position, or the strongest beam."""
    mapped: tuple[Path, int] | None = None
    """The user's file and its time of change, if samples are read from it as they are used."""

    @classmethod
    def read(cls, data: FileLayout) -> Self:
        """A large file is gone through by one process of a run, and its memory is shared."""
        if not data.file.is_file() or (status := data.file.stat()).st_size <= LARGE_BYTES:
            return cls.of(ArrayFile(data.file), data)
        path = data.file.resolve()
        identity = repr((replace(data, file=path), status.st_size, status.st_mtime_ns))
        found = made_once(identity, lambda: cls.of(ArrayFile(data.file), data)._arrays())
        stored = Arranged(
            found.pop("view"), found.pop("merged").tolist(), str(found.pop("reading"))
        )
        mapped = (path, status.st_mtime_ns) if data.file.suffix.lower() == ".npy" else None
        return cls(stored, mapped=mapped, **found)

    @classmethod
    def of(cls, file: ArrayFile, data: FileLayout) -> Self:
        name, stored = _arranged(file, data)
        where = f"{data.file}: {name}"
        _check_antennas(data, stored.shape, where)
        survey = Survey.of(stored, where, directions=data.split == "direction")
        live, used = survey.sounded.any(1), survey.sounded.any(0)
        if not live.any():
            raise BadInput(f"{where} is all zero.")
        if not survey.sounded[live][:, used].all():
            raise BadInput(f"{where} is zero on subcarriers that other samples use. Remove those.")

        # A copy in the training data would give away a test sample, whichever user holds it.
        kept = np.flatnonzero(live)[originals(survey.signature[live])]
        owner, row = np.divmod(kept, stored.shape[1])
        by_user: Any = live.reshape(stored.shape[:2])
        left_out = {
            "all-zero users": np.sum(~by_user.any(1)),
            "all-zero samples": np.sum(~by_user[by_user.any(1)]),
            "all-zero subcarriers": np.sum(~used),
            "copies of other samples": live.sum() - len(kept),
            "users with only copies": by_user.any(1).sum() - len(np.unique(owner)),
        }
        notes = [f"{count} {what} left out" for what, count in left_out.items() if count]
        places = survey.direction[kept, None]
        if data.split == "position":
            source, everywhere = read_positions(file, data.position, by_user.shape)
            places = everywhere[owner, row]
            notes.append(f"positions from {source}")
        reading = "; ".join([f"{data.file.name}: {stored.reading}", *notes])
        return cls(replace(stored, reading=reading), owner, row, np.flatnonzero(used), places)

    @property
    def reading(self) -> str:
        """How the file was understood, for the user to check."""
        return self.stored.reading

    @property
    def shape(self) -> tuple[int, ...]:
        """(sample, subcarrier, rx, tx)."""
        return len(self.row), len(self.subcarriers), *self.stored.shape[3:]

    def __getitem__(self, at: tuple[Index, Index]) -> Complex:
        """(..., rx, tx) matrices; samples and subcarriers broadcast as an array's indices."""
        if self.mapped:
            path, changed_ns = self.mapped
            if path.exists() and path.stat().st_mtime_ns != changed_ns:
                raise RunFailed(f"{path} was changed during the run, which reads from it.")
        return self.stored.take(self.owner[at[0]], self.row[at[0]], self.subcarriers[at[1]])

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
        elif split == "position":
            shares = regions(self.places, np.arange(len(self.owner)), users)
        else:
            rank = self.places[:, 0] if split == "direction" else rng.random(len(self.owner))
            shares = np.array_split(np.argsort(rank, kind="stable"), users)
        if (fewest := min(map(len, shares))) < FEWEST_SAMPLES:
            raise BadInput(
                f"data.file leaves one of the {users} users {fewest} samples, and each needs "
                f"{FEWEST_SAMPLES} ({self.reading}). Lower users, or check data.axes."
            )
        return [rng.permutation(share) for share in shares]

    def _arrays(self) -> Arrays:
        stored = {
            name: np.asarray(getattr(self.stored, name)) for name in ("view", "merged", "reading")
        }
        return stored | {
            name: getattr(self, name) for name in ("owner", "row", "subcarriers", "places")
        }


def _arranged(file: ArrayFile, data: FileLayout) -> tuple[str, Arranged]:
    """The name of the channels' array, and that array."""
    stated = named_axes((data.axes or "").split())
    name = data.variable or only_array(file, in_parts="part" in stated)
    where = f"{data.file}: {name}"
    if looks_like_pilots(file, name) and not (data.holds_pilots or data.variable):
        raise BadInput(
            f"{data.file} holds pilots and noise_var, which are not true channels. Set data.labels "
            "= none to learn from them, or data.variable = pilots to take them as channels."
        )
    if not file.find(name).is_complex and "part" not in stated:
        raise BadInput(
            f"{where} is real, and channels are complex. Check data.variable, or name the "
            'axis of its real and imaginary parts "part" in data.axes.'
        )
    if holds_paths(file, name) and (not stated or "subcarrier" in stated):
        raise BadInput(
            f"{where} holds paths, not subcarriers: it is DeepMIMO's time-domain output. Generate "
            f'OFDM channels, or set data.axes = "{likely_axes(file, name)}", which adds the paths '
            "up to the narrowband channel."
        )
    axes = (data.axes or evident_axes(file, name)).split()
    if data.split == "user" and "user" not in named_axes(axes):
        raise BadInput(f"{where}: data.split = user needs an axis named user in data.axes.")
    return name, arrange(file, name, axes, AXES, "data.axes", copies=None)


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
