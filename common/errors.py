"""The failures that a user is told about in a sentence, without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class BadInput(ValueError):
    """A key, value or file that cannot be used. The message names it, the cause and the remedy."""


class RunFailed(RuntimeError):
    """A run that cannot go on. Its last checkpoint stays in the run folder."""


class PartFailed(RunFailed):
    """A plug-in, or a user's data, did not do what its interface asks."""


class Diverged(RunFailed):
    """Training has left the region where the model is of any use."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(names)}."


def name_users(users: Sequence[int], most: int = 20) -> str:
    rest = f" and {len(users) - most} more" if len(users) > most else ""
    return f"Users {list(users[:most])}{rest}"


def out_of_memory(error: MemoryError) -> str:
    return f"Out of memory. {str(error) or 'An allocation failed'}. Lower the scenario's sizes."
