"""What the tables are made of."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _fold_case(value: object) -> object:
    """A plug-in's `module:name` is Python, where case matters."""
    if not isinstance(value, str):
        return value
    return value.strip() if ":" in value else value.strip().lower()


def _refuse_truth_values(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Names = TypeVar("Names")
Choice = Annotated[Names, BeforeValidator(_fold_case)]
Whole = Annotated[int, BeforeValidator(_refuse_truth_values)]
Number = Annotated[float, BeforeValidator(_refuse_truth_values)]
Decibels = Annotated[Number, Field(ge=-250, le=250)]


def key(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


def split_axes(text: str, known: Sequence[str]) -> list[str]:
    """Names of axes, or numbers that pick an index. Only `sample` may come twice."""
    axes = re.findall(r"[^\s,()\[\]]+", text.lower())
    named = [axis for axis in axes if not axis.isdecimal()]
    repeated = any(named.count(axis) > 1 for axis in named if axis != "sample")
    if not named or repeated or not set(named) <= {*known, "part"}:
        raise ValueError(f"should name each axis once, out of: {' '.join(known)} part")
    return axes


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
