"""Arrays that one process makes, and that all processes of a run then map into memory."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from airfed.common.arrays import Arrays
from airfed.common.errors import BadInput
from airfed.common.files.scratch import scratch_folder


def made_once(identity: str, make: Callable[[], Arrays]) -> Arrays:
    """What `make` gives, read-only. Those who ask for the same `identity` wait for the first."""
    folder = scratch_folder()
    index = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(index.with_suffix(".lock")):
            if not index.exists():
                places = {
                    name: _place(array, index.with_suffix(f".{name}"))
                    for name, array in make().items()
                }
                index.with_suffix(".new").write_text(json.dumps(places))
                index.with_suffix(".new").replace(index)
    except OSError as error:
        raise BadInput(
            f"A large file is unpacked to {folder.parent}, which failed: {error}. Set TMPDIR to "
            "a folder with room."
        ) from None
    return {name: _mapped(**place) for name, place in json.loads(index.read_text()).items()}


def _place(array: NDArray[Any], spare: Path) -> dict[str, Any]:
    """Where in a file the array lies. One that is not in a file yet is written to `spare`."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if isinstance(whole, np.memmap):
        path, start = whole.filename, whole.offset
    else:
        path, start = str(spare), 0
        whole.ravel("K").tofile(spare)
    return {
        "path": str(path),
        "offset": start + array.ctypes.data - whole.ctypes.data,
        "dtype": array.dtype.str,
        "shape": array.shape,
        "strides": array.strides,
    }


def _mapped(path: str, **place: Any) -> NDArray[Any]:
    return np.ndarray(buffer=np.memmap(path, mode="r"), **place)
