"""Uplink channels from a user's file."""

from pathlib import Path

import numpy as np

from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.uplink import read_links
from airfed.common.radio.channels import UplinkChannels
from airfed.common.scenario.sections.radio_file import RadioFile


def read_uplink(path: Path, layout: RadioFile | None = None) -> list[UplinkChannels]:
    """The file's channels, one for each step of its time axis."""
    links = read_links(file := ArrayFile(path), (layout or RadioFile()).layouts)
    with file.reading():
        lengths = {name: len(link) for name, link in links.items()}
        if len(set(lengths.values()) - {1}) > 1 or 0 in lengths.values():
            raise BadInput(
                f"the arrays differ in the length of their time axis: {lengths}. "
                "If the first axis "
                "of one is not time, name its axes in the key of its name, such as "
                "radio.direct."
            )
        build = UplinkChannels.from_cascade if "cascade" in links else UplinkChannels
        steps = [
            build(*(link[step % len(link)] for link in links.values()))
            for step in range(max(lengths.values()))
        ]
        if not any(_live(step).any() for step in steps):
            raise BadInput("every channel is zero.")
    return steps


def describe_uplink(path: Path, layout: RadioFile | None = None) -> str:
    """How the file is understood, for the user to check."""
    steps = read_uplink(path, layout)
    devices, bands, antennas = steps[0].direct.shape
    sizes = f"{devices} devices, {bands} sub-bands, {antennas} antennas"
    sizes += f", {steps[0].elements} RIS elements"
    timed = f", {len(steps)} time steps" if len(steps) > 1 else ""
    dead = np.sum(~np.any([_live(step) for step in steps], 0))
    return f"{path.name}: {sizes}{timed}" + (f"; {dead} all-zero devices" if dead else "")


def _live(channels: UplinkChannels) -> np.typing.NDArray[np.bool_]:
    """(device,) whether any path leads to the base station."""
    reflected = channels.device_ris.any((1, 2)) & channels.ris_bs.any((-3, -2, -1))
    return np.asarray(channels.direct.any((1, 2)) | reflected)
