"""What a person drives: the command line, the engines, and `run` and `sweep` for Python."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airfed.lab.api import run, sweep

__all__ = ["run", "sweep"]


def __getattr__(name: str) -> Any:
    """They are imported when first used, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from airfed.lab import api

    return getattr(api, name)
