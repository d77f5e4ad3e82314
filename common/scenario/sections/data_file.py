"""The keys of the `data` table that say how a file is read."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from airfed.common.files.axis_names import AXES, split_axes
from airfed.common.scenario.sections.keys import Choice, Section, key


def _axes(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return " ".join(split_axes(value, AXES)) if isinstance(value, str) else value


class DataFile(Section):
    file: Path | None = key(None, "Channels to learn from, in place of simulated ones.")
    variable: str | None = key(None, "The array in the file; needed if several could be meant.")
    axes: Annotated[str, BeforeValidator(_axes)] | None = key(
        None, 'The array\'s axes in order, such as "rx tx sample"; needed if not evident.'
    )
    split: Choice[Literal["direction", "position", "random", "user", "own"]] = key(
        "direction", "How a file is shared among users: direction, position, random or user."
    )
    position: str | None = key(None, "The file's array of positions; needed if not evident.")
