"""Refusing what cannot fit in memory, before it is made."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from airfed.common.errors import BadInput

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller. Version 2 of Linux's control groups names none."""
LIBRARY_BYTES = 2**28
"""Address space that BLAS may yet map for its buffers. It ends the process if it cannot."""


def require_memory(needed_bytes: float, what: str, remedy: str) -> None:
    """Raises BadInput if `what` needs more than the machine, a container or `ulimit -v` leaves."""
    spare, bound = min(_spare_bytes())
    if needed_bytes > spare:
        raise BadInput(
            f"{what} needs about {_gigabytes(needed_bytes)} of memory, and "
            f"{_gigabytes(max(spare, 0))} can be had {bound}. {remedy}"
        )


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:.{1 if count < 1e10 else 0}f} GB"


def _spare_bytes() -> Iterator[tuple[int, str]]:
    """Each limit, less what this process holds. Other programs come and go, and do not count."""
    process = psutil.Process()
    held = process.memory_info()
    # The system takes back the pages of mapped files when it needs them.
    private = held.rss - getattr(held, "shared", 0)
    yield psutil.virtual_memory().total - private, "on this machine"
    for limit in _cgroup_limits():
        yield limit - private, "within the limit of this container or job"
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        yield cap - held.vms - LIBRARY_BYTES, "within ulimit -v"


def _cgroup_limits() -> Iterator[int]:
    """Of this process's control group and of those above it. A container sees its own as root."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents) if controller in LIMIT_FILES else ():
            file = CGROUPS / controller / level / LIMIT_FILES[controller]
            if file.exists() and (limit := file.read_text().strip()) != "max":
                yield int(limit)
