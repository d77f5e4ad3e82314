"""The keys of the `radio` table that say how a file is read."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from airfed.common.scenario.sections.keys import Section, key, split_axes

LINK_AXES = {
    "direct": ("device", "band", "antenna"),
    "device_ris": ("device", "band", "element"),
    "ris_bs": ("device", "band", "antenna", "element"),
    "cascade": ("device", "band", "antenna", "element"),
}


def parse_link(link: str, text: str) -> tuple[str, list[str] | None]:
    """ "Hd" or "Hd(antenna, device)" as the array's name, and its axes if they are stated."""
    name, stated, axes = text.strip().removesuffix(")").partition("(")
    return name.strip() or link, split_axes(axes, ("time", *LINK_AXES[link])) if stated else None


def _checked(link: str) -> AfterValidator:
    def check(text: str) -> str:
        parse_link(link, text)
        return text

    return AfterValidator(check)


class RadioFile(Section):
    file: Path | None = key(None, "Uplink channels, in place of the simulated cell.")
    direct: Annotated[str, _checked("direct")] | None = key(
        None, 'Its name and axes in the file if they differ, such as "Hd(antenna, device)".'
    )
    device_ris: Annotated[str, _checked("device_ris")] | None = key(
        None, "Likewise, out of: time, device, band, element."
    )
    ris_bs: Annotated[str, _checked("ris_bs")] | None = key(
        None, "Likewise, out of: time, device, band, antenna, element."
    )
    cascade: Annotated[str, _checked("cascade")] | None = key(
        None, "Likewise: the product of the two RIS links, in their place."
    )
