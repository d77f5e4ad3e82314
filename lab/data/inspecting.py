"""What a channel file holds, and the settings that would load it."""

import shlex
from pathlib import Path
from typing import Any

from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.axis_names import LINK_AXES, FileLayout
from airfed.common.files.downlink import ChannelFile, position_arrays
from airfed.common.files.layouts import is_evident, likely_axes
from airfed.common.radio.file import describe_uplink

MOST_READINGS = 6


def inspect_file(path: Path) -> dict[str, Any]:
    """`arrays` lists the contents. Each of `readings` was tried, and tells how that went."""
    file = ArrayFile(path)
    arrays = [
        {"name": name, "shape": one.shape, "type": one.dtype.name, "cell_axes": one.cell_axes}
        for name, one in file.arrays.items()
    ]
    if sum(bool(file.matches(link)) for link in LINK_AXES) > 1:
        return {"arrays": arrays, "readings": [_as_uplink(file)]}
    names = [name for name, stored in file.arrays.items() if stored.is_complex] or file.arrays
    likely = [(name, axes) for name in names if (axes := likely_axes(file, name))]
    readings = [_as_data(file, name, axes) for name, axes in likely[:MOST_READINGS]]
    return {"arrays": arrays, "readings": readings}


def command_for(settings: dict[str, str]) -> str:
    options = (part for name, value in settings.items() for part in ("--set", f"{name}={value}"))
    return shlex.join(["airfed", "run", *options])


def _as_uplink(file: ArrayFile) -> dict[str, Any]:
    reading = {"settings": {"radio.file": str(file.path)}, "guessed": False}
    try:
        return reading | {"reads": describe_uplink(file.path)}
    except BadInput as error:
        return reading | {"error": str(error)}


def _as_data(file: ArrayFile, name: str, axes: str) -> dict[str, Any]:
    settings = {"data.file": str(file.path), "data.variable": name, "data.axes": axes}
    reading = {"settings": settings, "guessed": not is_evident(file, name)}
    try:
        found = ChannelFile.read(FileLayout(file.path, name, axes))
    except BadInput as error:
        return reading | {"error": str(error)}
    counts = {len(found.channels), *file.find(name).shape}
    return reading | {"reads": found.reading, "positions": position_arrays(file, counts)}
