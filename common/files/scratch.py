"""The temporary folder that a process shares with the processes that it starts."""

import atexit
import os
import secrets
import shutil
import tempfile
from pathlib import Path

VARIABLE = "AIRFED_SCRATCH"


def scratch_folder() -> Path:
    """Its path; whoever needs the folder makes it. The first process to ask removes it on exit."""
    if VARIABLE not in os.environ:
        name = f"airfed-{secrets.token_hex(8)}"
        os.environ[VARIABLE] = folder = str(Path(tempfile.gettempdir(), name))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(os.environ[VARIABLE])


def shared_scratch() -> dict[str, str]:
    """What the environment of a new process needs for it to use the same folder."""
    return {VARIABLE: str(scratch_folder())}
