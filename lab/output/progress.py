"""The progress bar. It follows the run folder, so it serves every engine."""

import csv
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

POLL_S = 0.25
TAIL_BYTES = 2**16


def latest(metrics_file: Path) -> tuple[int, str]:
    """The last round of a growing metrics file, and its last score in words, if that is recent."""
    try:
        with metrics_file.open("rb") as file:
            header = file.readline().decode()
            cut = file.seek(max(file.tell(), metrics_file.stat().st_size - TAIL_BYTES)) > len(
                header
            )
            lines = file.read().decode().split("\n")[cut:-1]
    except FileNotFoundError:
        return 0, ""
    rows = list(csv.DictReader([header, *lines]))
    if not rows:
        return 0, ""
    name = next(name for name in rows[0] if name.startswith("validation_"))
    scores = [f"{name} {float(row[name]):.4g}" for row in rows if row[name]]
    return int(rows[-1]["round"]), scores[-1] if scores else ""


@contextmanager
def follow(metrics_file: Path, rounds: int, console: Console) -> Iterator[None]:
    """A live bar on a terminal; in a log, a line for each tenth of the run."""
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[score]}"),
    )
    bar = Progress(
        TextColumn("{task.description}"),
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )
    task, done = bar.add_task("Starting", total=rounds, score=""), threading.Event()

    def watch() -> None:
        tenths, score = 0, ""
        while not done.wait(POLL_S):
            try:
                round_, recent = latest(metrics_file)
            except (ValueError, StopIteration, csv.Error):
                continue  # The run says what is wrong with a damaged file, or writes it again.
            score = recent or score
            stage = "Testing" if round_ == rounds else "Training" if round_ else "Starting"
            bar.update(task, completed=round_, description=stage, score=score, refresh=True)
            if not console.is_terminal and 10 * round_ // rounds > tenths:
                tenths, left = 10 * round_ // rounds, bar.tasks[0].time_remaining
                notes = [f"Round {round_} of {rounds}", score, left and f"{left:.0f} s left"]
                console.print(", ".join(note for note in notes if note))
                if round_ == rounds:
                    console.print("Testing the model and the baselines.")

    watcher = threading.Thread(target=watch, daemon=True)
    with bar:
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
