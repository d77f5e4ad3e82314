"""What the tables are made of."""

from collections.abc import Mapping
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


def explain(name: str | None, fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a sentence, about the key `name` if it concerns just one."""
    cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    cause = cause.replace("a valid tuple", "a list in brackets, such as [1, 2]")
    return f"{name} is {fault['input']!r}, but {cause}." if name else f"{cause}."


def listed(value: object) -> object:
    """One value stands for a list of it."""
    return [value] if isinstance(value, int | float | str | dict) else value


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
