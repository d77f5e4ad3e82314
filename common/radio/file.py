"""Uplink channels from a user's file."""

from pathlib import Path

import numpy as np

from airfed.common.arrays import Complex
from airfed.common.errors import BadInput
from airfed.common.files import ArrayFile
from airfed.common.files.axes import arrange
from airfed.common.radio.channels import UplinkChannels
from airfed.common.scenario.sections.radio_file import LINK_AXES, RadioFile, parse_link


def read_uplink(path: Path, layout: RadioFile | None = None) -> list[UplinkChannels]:
    """The file's channels, one for each step of its time axis.

    `layout` gives other names and axis orders. Without one, an array with one axis more than
    usual has time first, and a four-axis `ris_bs` is read as (K, M, J, L) if its length is the
    number of devices, and as (time, M, J, L) otherwise.
    """
    file = ArrayFile(path)
    stated = {link: getattr(layout, link, None) for link in LINK_AXES}
    measured = stated["cascade"] or (file.matches("cascade") and not stated["ris_bs"])
    links: dict[str, Complex] = {}
    for link in ("direct", "cascade") if measured else ("direct", "device_ris", "ris_bs"):
        links[link] = _timed(file, link, *parse_link(link, stated[link] or link), links)
    with file.reading():
        lengths = {name: len(link) for name, link in links.items()}
        if len(set(lengths.values()) - {1}) > 1 or 0 in lengths.values():
            raise BadInput(f"the arrays differ in the length of their time axis: {lengths}.")
        build = UplinkChannels.from_cascade if measured else UplinkChannels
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


def _timed(
    file: ArrayFile, link: str, name: str, axes: list[str] | None, earlier: dict[str, Complex]
) -> Complex:
    """A link with a time axis in front, which has length 1 if the file gives none."""
    if name == link and not file.matches(name):
        raise BadInput(
            f"{file.path} has no numeric array named {link}. If it has another name, give that in "
            f"radio.{link}; for a link that does not exist, save zeros. "
            f"The file holds: {', '.join(list(file.arrays)[:12]) or 'nothing'}."
        )
    if axes:
        arranged = arrange(file, name, axes, ("time", *LINK_AXES[link]), f"radio.{link}")
        array, is_complex = arranged.array, arranged.is_complex
        array = array[:, 0] if link == "ris_bs" and "device" not in axes else array
    else:
        usual = len(LINK_AXES[link]) - (link == "ris_bs")
        array, is_complex = file.channels(name, usual), file.find(name).is_complex
        if array.ndim <= usual or (link == "ris_bs" and _is_by_device(file, array, earlier)):
            array = array[None]
    # MATLAB saves zeros and ones as real numbers, so only a link that varies must be complex.
    if not is_complex and array.size and (array != array.flat[0]).any():
        raise BadInput(f"{file.path}: {name} is real, and channels are complex.")
    return array


def _is_by_device(file: ArrayFile, ris_bs: Complex, earlier: dict[str, Complex]) -> bool:
    devices = earlier["direct"].shape[1:][:1]
    if ris_bs.ndim != 4 or ris_bs.shape[:1] != devices:
        return False
    if len(ris_bs) > 1 and len(ris_bs) in map(len, earlier.values()):
        raise BadInput(
            f"{file.path}: the first axis of ris_bs could be the {len(ris_bs)} devices or the "
            f"{len(ris_bs)} time steps. Give it both, as (time, K, M, J, L), or name its axes "
            "in radio.ris_bs."
        )
    return True
