"""Running a program whose whole family of processes ends with its owner, even on kill -9.

Flower's processes start others in sessions of their own, so a process group does not hold
them. A supervisor process waits for its standard input to close, which the
owner's death also does, and then ends every descendant.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

import psutil


@contextmanager
def supervised(
    command: list[str], environment: Mapping[str, str], log: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    """The supervisor of `command`. It exits with the command's status if that ends first."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *command],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,
    ) as supervisor:
        try:
            yield supervisor
        finally:
            assert supervisor.stdin
            supervisor.stdin.close()
            supervisor.wait()


def supervise(command: list[str]) -> int:
    released = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: released.set())

    def await_owner() -> None:
        os.read(0, 1)
        released.set()

    threading.Thread(target=await_owner, daemon=True).start()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    # Remembered as they appear, because an orphan is no longer found among the children.
    family: set[psutil.Process] = set()
    while True:
        ending = released.wait(0.5) or child.poll() is not None
        family = {one for one in family if one.is_running()} | {*psutil.Process().children(True)}
        if ending:
            break
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return child.wait()


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
