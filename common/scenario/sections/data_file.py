"""The keys of the `data` table that say how a file is read."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from airfed.common.scenario.sections.keys import Choice, Section, key

AXES = ("sample", "user", "subcarrier", "rx", "tx")


def _split_axes(value: object) -> object:
    if not isinstance(value, str):
        return value
    axes = value.lower().replace(",", " ").split()
    if not set(axes) <= set(AXES) or len(set(axes)) < len(axes):
        raise ValueError(f"should name each axis once, out of: {' '.join(AXES)}")
    return " ".join(axes)


class DataFile(Section):
    file: Path | None = key(None, "Channels to learn from, in place of simulated ones.")
    variable: str | None = key(None, "The array in the file; needed if several could be meant.")
    axes: Annotated[str, BeforeValidator(_split_axes)] | None = key(
        None, 'The array\'s axes in order, such as "rx tx sample"; needed if not evident.'
    )
    split: Choice[Literal["direction", "random", "user"]] = key(
        "direction", "How a file is shared among users: direction, random, or its user axis."
    )
