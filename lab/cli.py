"""The `airfed` command. It exits with 0 when done, 1 on failure, 2 on bad input, 130 if stopped."""

import signal
import sys

import typer

from airfed.common.errors import BadInput, RunFailed
from airfed.lab.commands.allocate import allocate
from airfed.lab.commands.estimate import estimate
from airfed.lab.commands.presets import presets
from airfed.lab.commands.run import run
from airfed.lab.commands.shared import err

app = typer.Typer(
    help="Federated learning over wireless links.\n\nExample: airfed run quick",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, presets, allocate, estimate):
    app.command()(command)


def main() -> None:
    # Typer turns the KeyboardInterrupt into exit code 130.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="airfed")
    except (BadInput, RunFailed, OSError) as error:
        err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, BadInput) else 1)
