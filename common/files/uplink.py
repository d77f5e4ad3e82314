"""The arrays of the uplink's links in a user's file."""

from collections.abc import Mapping

from airfed.common.arrays import Complex
from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.axes import arrange
from airfed.common.files.axis_names import LINK_AXES, named_axes, parse_link


def read_links(file: ArrayFile, stated: Mapping[str, str | None]) -> dict[str, Complex]:
    """`direct`, and `cascade` or else the two RIS links, each with a time axis in front.

    `stated` gives other names and axis orders. Without those, an array with one axis more than
    usual has time first, and a four-axis `ris_bs` is read as (K, M, J, L) if its length is the
    number of devices, and as (time, M, J, L) otherwise.
    """
    measured = stated["cascade"] or (file.matches("cascade") and not stated["ris_bs"])
    if not any(stated.values()) and (panel := panel_layouts(file)):
        keys = " and ".join(f'radio.{link} = "{layout}"' for link, layout in panel.items())
        raise BadInput(f"{file.path}: the RIS seems to have rows and columns. If so, set {keys}.")
    links: dict[str, Complex] = {}
    for link in ("direct", "cascade") if measured else ("direct", "device_ris", "ris_bs"):
        links[link] = _timed(file, link, *parse_link(link, stated[link] or link), links)
    return links


def panel_layouts(file: ArrayFile) -> dict[str, str]:
    """By link, the layouts of a RIS with two axes of elements, if only that fits the shapes."""
    shapes = {link: file.find(link).shape for link in LINK_AXES if len(file.matches(link)) == 1}
    direct = file.padded(shapes.pop("direct", ()), 3)[-3:]
    sizes = dict(zip(LINK_AXES["direct"], direct, strict=False))
    layouts = {}
    for link, shape in shapes.items():
        axes = LINK_AXES[link][:-1]
        axes = axes[1:] if link == "ris_bs" and len(shape) == 4 else axes
        lengths = tuple(sizes.get(axis) for axis in axes)
        if shape[:-2] == lengths != shape[1:-1]:
            layouts[link] = f"{link}({', '.join(axes)}, element, element)"
    return layouts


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
        with file.reading():
            array, is_complex = arranged.take(), arranged.is_complex
        array = array[:, 0] if link == "ris_bs" and "device" not in named_axes(axes) else array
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
