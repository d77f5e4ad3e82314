"""Each format's contents as a tree, through the format's own library."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from airfed.common.errors import BadInput
from airfed.common.files.stored import MAX_CELLS, MAX_ENTRIES, Cells, Node, Stored, check_size

PART_FIELDS = {("real", "imag"), ("re", "im"), ("r", "i")}


def _npy_header(file: IO[bytes], read: Callable[[], NDArray[Any]]) -> Stored:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return Stored(shape, dtype, read)


def _read_npy(path: Path) -> Node:
    with path.open("rb") as file:
        stored = _npy_header(file, partial(np.load, path))
    if stored.dtype.hasobject:
        raise BadInput(
            "it holds pickled Python objects, which are not safe to open. "
            "Save plain arrays, as in numpy.savez(file, H=channels)."
        )
    return {path.stem: stored}


def _read_npz(path: Path) -> Node:
    def read(member: str) -> NDArray[Any]:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return npy.read_array(file)

    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    found[member.removesuffix(".npy")] = _npy_header(file, partial(read, member))
    return found


class _Hdf5:
    """HDF5, and MATLAB's use of it: axes reversed, and cells as arrays of references."""

    def __init__(self, path: Path) -> None:
        import h5py

        self._file, self._visited = h5py.File(path), 0

    def tree(self, item: Any = None, *, in_matlab: bool = False) -> Node:
        import h5py

        item = self._file if item is None else item
        # References may lead to one item many times over, so it is visits that are limited.
        self._visited += 1
        check_size("the list of its items", (self._visited,), 20 * MAX_CELLS)
        attributes = item.attrs
        kind = attributes.get("MATLAB_class")
        if kind == b"char" or "MATLAB_sparse" in attributes or "MATLAB_empty" in attributes:
            return None
        in_matlab = in_matlab or kind is not None
        if isinstance(item, h5py.Group):
            return {
                name: self.tree(item[name], in_matlab=in_matlab)
                for name in item
                if name[0] != "#" and isinstance(item.get(name, getlink=True), h5py.HardLink)
            }
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return None
        shape, dtype = item.shape[::-1] if in_matlab else item.shape, item.dtype
        read = partial(self._read, item.ref, in_matlab)
        if h5py.check_ref_dtype(dtype):
            check_size(item.name, shape, MAX_CELLS)
            return Cells(shape, [self.tree(self._file[cell]) for cell in read().flat])
        if dtype.names in PART_FIELDS:
            dtype = np.result_type(dtype[0], np.complex64)
        return Stored(shape, dtype, read)

    def _read(self, reference: Any, reverse: bool) -> NDArray[Any]:
        array: Any = self._file[reference][...]
        if fields := array.dtype.names:
            array = array[fields[0]] + 1j * array[fields[1]]
        return np.asarray(array.T if reverse else array)


def _read_hdf5(path: Path) -> Node:
    return _Hdf5(path).tree()


def _read_mat(path: Path) -> Node:
    from scipy.io import matlab

    with path.open("rb") as file:
        if file.read(2) == b"# ":
            raise BadInput("it is in Octave's text format. Save it with save -v7.")
    if matlab.matfile_version(str(path))[0] == 2:
        return _read_hdf5(path)
    for name, shape, kind in matlab.whosmat(path):
        check_size(name, shape, MAX_CELLS if kind in {"cell", "struct"} else MAX_ENTRIES)
    variables = matlab.loadmat(path)
    return {name: _mat_tree(variables[name]) for name in variables if not name.startswith("__")}


def _mat_tree(value: Any) -> Node:
    if type(value) is not np.ndarray:
        return None
    if fields := value.dtype.names:
        structs: list[Node] = [
            {field: _mat_tree(item[field]) for field in fields} for item in value.flat
        ]
        return Cells(value.shape, structs)
    if value.dtype.hasobject:
        return Cells(value.shape, [_mat_tree(item) for item in value.flat])
    return Stored.of(value)


READERS: dict[str, Callable[[Path], Node]] = {
    ".npz": _read_npz,
    ".npy": _read_npy,
    ".mat": _read_mat,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
}
