"""The words in which a user states the axes of a file's array."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

AXES = ("user", "sample", "subcarrier", "rx", "tx")
"""Of downlink channels."""
LINK_AXES = {
    "direct": ("device", "band", "antenna"),
    "device_ris": ("device", "band", "element"),
    "ris_bs": ("device", "band", "antenna", "element"),
    "cascade": ("device", "band", "antenna", "element"),
}


@dataclass(frozen=True)
class FileLayout:
    """How a file of downlink channels is to be read: the scenario's `data` keys of these names."""

    file: Path
    variable: str | None = None
    axes: str | None = None
    split: str = "direction"
    position: str | None = None
    rx: int | None = None
    tx: int | None = None


def parse_link(link: str, text: str) -> tuple[str, list[str] | None]:
    """ "Hd" or "Hd(antenna, device)" as the array's name, and its axes if they are stated."""
    name, stated, axes = text.strip().removesuffix(")").partition("(")
    return name.strip() or link, split_axes(axes, ("time", *LINK_AXES[link])) if stated else None


def split_axes(text: str, known: Sequence[str]) -> list[str]:
    """Names of axes, or numbers that pick an index. Only `sample` may come twice."""
    axes = re.findall(r"[^\s,()\[\]]+", text.lower())
    named = [axis for axis in axes if not axis.isdecimal()]
    repeated = any(named.count(axis) > 1 for axis in named if axis != "sample")
    if not named or repeated or not set(named) <= {*known, "part"}:
        raise ValueError(f"should name each axis once, out of: {' '.join(known)} part")
    return axes
