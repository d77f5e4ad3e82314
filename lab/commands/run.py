"""`airfed run`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from airfed.common.errors import BadInput
from airfed.lab.console import Json, Settings, err, out, print_json


def run(
    scenario: Annotated[
        str | None, typer.Argument(help="A preset's name or a TOML file.", show_default="default")
    ] = None,
    settings: Settings = None,
    folder: Annotated[
        Path | None, typer.Option("--out", help="The run folder.", show_default="new, under runs/")
    ] = None,
    engine: Annotated[
        Literal["local", "flower"],
        typer.Option(help="airfed's own engine, or Flower's simulation.", case_sensitive=False),
    ] = "local",
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint in --out.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes to use.", show_default="one a core")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a model federatedly, and score it beside the baselines.

    Example: airfed run quick --set seed=1 --out runs/first
    """
    from airfed.common.scenario.load import load_scenario, parse_settings
    from airfed.lab.progress import follow
    from airfed.lab.running import check, execute
    from airfed.lab.tables import closing_tables
    from airfed.server.run_folder import RunFolder

    source: str | Path = scenario or "default"
    if resume:
        if folder is None:
            raise BadInput("--resume needs the run's folder: add --out DIR.")
        RunFolder(folder).scenario()
        source = scenario or RunFolder(folder).scenario_file
    loaded = load_scenario(source, parse_settings(settings or []))
    origin = check(loaded)
    target = RunFolder(folder) if folder else RunFolder.fresh(Path(source).stem)
    err.print(f"{loaded.user_count} users, {origin}. Writing to {target.path}")
    try:
        with follow(target.metrics_file, loaded.rounds, err):
            summary = execute(loaded, target, engine=engine, resume=resume, workers=workers)
    except KeyboardInterrupt:
        err.print(
            f"Interrupted. To go on: airfed run --resume --out {shlex.quote(str(target.path))}"
        )
        raise
    if as_json:
        print_json(summary)
    else:
        out.print(*closing_tables(summary), f"Saved in {target.path}", sep="\n", soft_wrap=False)
