"""Which array of a file holds the channels, and what its axes are, where the user has not said."""

from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile

MATRIX_AXES = {1: "tx", 2: "rx tx", 3: "rx tx subcarrier"}
SIONNA = {6: "sample rx 0 tx 0 subcarrier", 7: "sample user rx 0 tx 0 subcarrier"}
"""Frequency responses of its ray tracer and of its link-level models, on the downlink."""
MOST_LISTED = 12


def only_array(file: ArrayFile, *, in_parts: bool) -> str:
    """The one complex array; or, `in_parts`, the one real array with an axis of length 2."""
    names = [
        name
        for name, stored in file.arrays.items()
        if (2 in stored.shape and len(stored.shape) > 2 if in_parts else stored.is_complex)
    ]
    if len(names) == 1:
        return names[0]
    listed = [f"{name} {file.arrays[name].shape}" for name in names or file.arrays]
    found = ", ".join(listed[:MOST_LISTED]) or "nothing"
    if names or in_parts:
        raise BadInput(
            f"{file.path} holds {len(names)} arrays that could be meant, among: {found}. "
            "Name the channels in data.variable."
        )
    raise BadInput(
        f"{file.path} holds only real arrays ({found}), and channels are complex. Name the real "
        'and the imaginary part as data.variable = "Re, Im", or one array there and its axis '
        '"part" in data.axes. Magnitudes and phases must be joined before they are saved.'
    )


def likely_axes(file: ArrayFile, name: str) -> str | None:
    """The commonest meaning of such a shape. Only `evident_axes` may be used unasked."""
    stored = file.find(name)
    shape = stored.shape
    part = "" if stored.is_complex else " part"
    if part and shape[-1:] != (2,):
        return "sample part rx tx" if len(shape) == 4 and shape[1] == 2 else None
    count = len(shape) - bool(part)
    if stored.cell_axes:
        inner = MATRIX_AXES.get(count - stored.cell_axes)
        return inner and f"{'0 ' * (stored.cell_axes - 1)}sample {inner}{part}"
    if count in SIONNA:
        return SIONNA[count] + part
    if (inner := MATRIX_AXES.get(count - 1)) is None:
        return f"user sample subcarrier rx tx{part}" if count == 5 else None
    samples_last = file.is_matlab and shape[count - 1] >= shape[0]
    return f"{inner} sample{part}" if samples_last else f"sample {inner}{part}"


def is_evident(file: ArrayFile, name: str) -> bool:
    """Whether the file's names and sizes leave no other sensible reading than `likely_axes`."""
    stored = file.find(name)
    shape = stored.shape
    if not stored.is_complex:
        return False
    if stored.cell_axes:
        # DeepMIMO for MATLAB: one base station's user{u}.channel is (rx, tx, subcarrier).
        deepmimo = file.matches("user/channel") == file.matches(name)
        return deepmimo and stored.cell_axes == 1 and len(shape) == 4
    if len(shape) in SIONNA:
        rx, transmitters, tx, times, subcarriers = shape[-5:]
        # Path gains have as many axes, but come with their delays.
        return transmitters == times == 1 < subcarriers and rx < tx and not file.matches("tau")
    if len(shape) == 3:
        samples, rx, tx = (shape[2], *shape[:2]) if file.is_matlab else shape
        could_be_antennas = samples <= 1024 and samples.bit_count() == 1
        return samples >= 2 * tx >= 2 * rx and not could_be_antennas
    return False


def evident_axes(file: ArrayFile, name: str) -> str:
    axes = likely_axes(file, name)
    if axes and is_evident(file, name):
        return axes
    raise BadInput(
        f"{file.path}: the axes of {name} {file.find(name).shape} are ambiguous. Name them in "
        f'order, as in data.axes = "{axes or "rx tx sample"}", out of: sample, user, subcarrier, '
        "rx, tx."
    )
