"""The keys of the `radio` table that say how a file is read."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from airfed.common.files.axis_names import LINK_AXES, parse_link
from airfed.common.scenario.sections.keys import Section, key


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

    @property
    def layouts(self) -> dict[str, str | None]:
        """By link, what the keys above state."""
        return {link: getattr(self, link) for link in LINK_AXES}
