"""Some of a file's channels, read when they are used."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airfed.common.arrays import Complex, Index
from airfed.common.files.downlink import ChannelFile
from airfed.common.files.survey import chunks
from airfed.common.radio.antennas import LinearArray


@dataclass(frozen=True)
class FileChannels:
    """The samples `rows` of a file, as the base station's `array` sees them."""

    file: ChannelFile
    rows: Index
    array: LinearArray

    @property
    def shape(self) -> tuple[int, ...]:
        """(realization, subcarrier, rx, tx)."""
        return len(self.rows), *self.file.shape[1:]

    def __getitem__(self, at: tuple[Index, Index]) -> Complex:
        """(..., rx, tx) matrices; realizations and subcarriers broadcast as an array's indices."""
        channels: Complex = self.array.distort(self.file[self.rows[at[0]], at[1]])
        return channels

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of all of them as one array of complex doubles."""
        count, subcarriers, rx, tx = self.shape
        digest = hashlib.sha256()
        for rows in chunks(count, subcarriers * rx * tx):
            digest.update(self[rows[:, None], np.arange(subcarriers)].data)
        return digest.hexdigest()
