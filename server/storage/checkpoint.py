"""The server's state as named arrays, and as bytes that show when they are damaged."""

import io
import zipfile

import numpy as np

from airfed.common.arrays import Arrays
from airfed.common.errors import BadInput

FORMAT = 1


def nest(**parts: Arrays) -> Arrays:
    """One set of arrays from those of several owners."""
    return {
        f"{owner}.{name}": array for owner, part in parts.items() for name, array in part.items()
    }


def part_of(state: Arrays, owner: str) -> Arrays:
    """One owner's arrays out of the result of `nest`."""
    prefix = f"{owner}."
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}


def dump(state: Arrays) -> bytes:
    """An .npz archive, whose members each carry a checksum."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, format=FORMAT, **state)
    return buffer.getvalue()


def parse(data: bytes) -> Arrays | None:
    """The state, or None if the bytes are damaged."""
    try:
        state = dict(np.lib.npyio.NpzFile(io.BytesIO(data)))
        version = state.pop("format")
    except (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError, OSError, ValueError):
        return None
    if version != FORMAT:
        raise BadInput(f"The checkpoint has format {version}; this airfed reads {FORMAT}.")
    return state
