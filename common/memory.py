"""Refusing what cannot fit in memory, before it is made."""

import math
import resource

import psutil

from airfed.common.errors import BadInput


def require_memory(needed_bytes: float, what: str, remedy: str) -> None:
    """Raises BadInput if `what` needs more than this machine, or this process's limit, allows."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if needed_bytes > (present := min(psutil.virtual_memory().total, cap if cap > 0 else math.inf)):
        raise BadInput(
            f"{what} needs about {needed_bytes / 1e9:.0f} GB of memory, and "
            f"{present / 1e9:.0f} GB can be had. {remedy}"
        )
