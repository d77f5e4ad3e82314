"""Starting the local engine's workers. It imports little, so that they start early."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def worker_processes(count: int) -> Iterator[list[Connection]]:
    """Connections to `count` new workers, which end with the block."""
    with ExitStack() as stack:
        connections = []
        for _ in range(count):
            ours, theirs = Pipe()
            with theirs:
                # -P keeps a user's own numpy.py or torch.py from shadowing the libraries.
                command = [
                    sys.executable,
                    "-P",
                    "-m",
                    "airfed.lab.engines.worker",
                    str(theirs.fileno()),
                ]
                process = subprocess.Popen(
                    command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=2
                )
            stack.enter_context(process)
            stack.callback(process.kill)
            connections.append(stack.enter_context(ours))
        yield connections
