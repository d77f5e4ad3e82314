"""What a channel file holds, and the settings that would load it."""

import shlex
from pathlib import Path
from typing import Any

from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.axis_names import LINK_AXES, FileLayout
from airfed.common.files.downlink import ChannelFile
from airfed.common.files.layouts import (
    SEVERAL_ORDERS,
    doubt_about,
    evident_axes,
    holds_paths,
    is_deepmimo,
    likely_axes,
    likely_pairs,
)
from airfed.common.files.noise_var import looks_like_pilots
from airfed.common.files.positions import position_arrays
from airfed.common.files.uplink import panel_layouts
from airfed.common.radio.file import describe_uplink
from airfed.common.scenario.sections.radio_file import RadioFile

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
    names = [name for name, stored in file.arrays.items() if stored.is_complex]
    names = [name for name in names if is_deepmimo(file, name)] or names
    names = names or likely_pairs(file) or list(file.arrays)
    likely = [name for name in names if likely_axes(file, name)]
    readings = [_as_data(file, name) for name in likely[:MOST_READINGS]]
    return {"arrays": arrays, "readings": readings}


def command_for(settings: dict[str, str]) -> str:
    options = (part for name, value in settings.items() for part in ("--set", f"{name}={value}"))
    return shlex.join(["airfed", "run", *options])


def _as_uplink(file: ArrayFile) -> dict[str, Any]:
    panel: dict[str, Any] = panel_layouts(file)
    settings = {"radio.file": str(file.path)} | {f"radio.{link}": panel[link] for link in panel}
    reading = {"settings": settings, "guessed": bool(panel)}
    try:
        return reading | {"reads": describe_uplink(file.path, RadioFile(**panel))}
    except BadInput as error:
        return reading | {"error": str(error)}


def _as_data(file: ArrayFile, name: str) -> dict[str, Any]:
    try:
        axes, guessed = evident_axes(file, name), False
    except BadInput:
        axes, guessed = likely_axes(file, name) or "", True
    settings = {"data.file": str(file.path), "data.variable": name, "data.axes": axes}
    if looks_like_pilots(file, name):
        settings["data.labels"] = "none"
    reading = {
        "settings": settings,
        "guessed": guessed,
        "notes": (notes := _notes(file, name, axes)),
    }
    try:
        if guessed and (reason := doubt_about(file, name)) not in {None, SEVERAL_ORDERS}:
            notes.append(f"The data speak against them: {reason}.")
        found = ChannelFile.of(file, FileLayout(file.path, name, axes, split="random"))
    except BadInput as error:
        return reading | {"error": str(error)}
    counts = {found.shape[0], *file.find(name).shape}
    return reading | {"reads": found.reading, "positions": position_arrays(file, counts)}


def _notes(file: ArrayFile, name: str, axes: str) -> list[str]:
    """What a reading's rarer words mean."""
    notes = {
        "The last axis holds paths, not subcarriers. Their sum is the narrowband channel.": (
            holds_paths(file, name)
        ),
        "A product names the axes that were flattened into one, the slowest first, as in "
        "part*rx:4*tx:16. MATLAB's H(:) of an (rx, tx) matrix is tx*rx.": "*" in axes,
    }
    return [note for note, applies in notes.items() if applies]
