"""Reading the numeric arrays of a user's file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airfed.common.arrays import Arrays, Complex
from airfed.common.errors import BadInput, suggestion


class ArrayFile:
    """The numeric arrays of an .npz, .npy, .mat (v5 or v7.3) or .h5 file, by name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise BadInput(f"{path}: there is no such file.")
        if (read := READERS.get(path.suffix.lower())) is None:
            raise BadInput(f"{path}: airfed reads only {', '.join(READERS)} files.")
        try:
            found = read(path)
        except Exception as error:  # Each library has errors of its own for a damaged file.
            raise BadInput(f"{path} cannot be read as {path.suffix}: {error}") from None
        self.arrays: Arrays = {
            name: array
            for name, array in found.items()
            if isinstance(array, np.ndarray) and np.issubdtype(array.dtype, np.number)
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        """An array that is there, and holds finite numbers."""
        if name not in self.arrays:
            hint = suggestion(name, self.arrays) if self.arrays else "It holds none."
            raise BadInput(f"{self.path} has no numeric array named {name}. {hint}")
        array = self.arrays[name]
        if broken := np.count_nonzero(~np.isfinite(array)):
            raise BadInput(f"{self.path}: {name} has {broken} NaN or infinite entries.")
        return array

    def channels(self, name: str, axes: int) -> Complex:
        """An array as complex doubles, with the trailing axes of length 1 that MATLAB drops."""
        array = np.ascontiguousarray(self[name], np.complex128)
        if self.path.suffix.lower() == ".mat":
            return array.reshape(array.shape + (1,) * (axes - array.ndim))
        return array


def _read_npz(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return dict(np.lib.npyio.NpzFile(file))


def _read_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    found = {}

    def collect(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not name.startswith("#"):
            array = np.asarray(item)
            if array.dtype.names == ("real", "imag"):
                array = array["real"] + 1j * array["imag"]
            # MATLAB stores its arrays with the axes reversed.
            found[name] = array.T if "MATLAB_class" in item.attrs else array

    with h5py.File(path) as file:
        file.visititems(collect)
    return found


def _read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import matlab

    is_hdf5 = matlab.matfile_version(str(path))[0] == 2
    return _read_hdf5(path) if is_hdf5 else dict(matlab.loadmat(path))


READERS = {
    ".npz": _read_npz,
    ".npy": lambda path: {path.stem: np.load(path)},
    ".mat": _read_mat,
    ".h5": _read_hdf5,
}
