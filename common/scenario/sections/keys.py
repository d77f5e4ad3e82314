"""What the tables are made of."""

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


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
