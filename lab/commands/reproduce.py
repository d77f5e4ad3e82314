"""`airfed reproduce`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from airfed.common.errors import RunFailed
from airfed.lab.commands.sweep import Ray, Seeds, Workers
from airfed.lab.output.console import Json, Settings, err, out, print_json


def reproduce(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FIGURE]...",
            help="estimation-5 to estimation-13, one-bit-2 to one-bit-5, or a paper's name.",
            show_default="all",
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="At the papers' own scale.")] = False,
    folder: Annotated[Path, typer.Option("--out", help="The folder.")] = Path("runs/figures"),
    copy: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only copy the sweep definitions there.")
    ] = None,
    seeds: Seeds = None,
    settings: Settings = None,
    workers: Workers = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Make the papers' figures, and check what the papers say of them.

    The same command again goes on where it stopped.

    Example: airfed reproduce estimation-9 one-bit-3
    """
    from airfed.common.scenario.load import parse_settings
    from airfed.lab.figures.catalog import chosen, copy_definitions, make
    from airfed.lab.sweeps.pools import choose_pool
    from airfed.lab.sweeps.study import claimed

    if copy:
        copy_definitions(copy)
        out.print(f"Copied. Run one with: airfed sweep {copy / 'one-bit-3.toml'}")
        return
    figures, keys = chosen(names or []), parse_settings(settings or [])
    pool, made = choose_pool(workers, ray), []
    with claimed(folder):
        for figure in figures:
            err.print(f"{figure.name}: {figure.subject}")
            made.append(make(figure, folder, pool, err, full=full, seeds=seeds, settings=keys))
            (err if as_json else out).print(made[-1].caption, end="\n\n")
    if as_json:
        findings = {one.figure.name: list(map(asdict, one.findings)) for one in made}
        print_json({"out": str(folder), "findings": findings})
    if errors := [error for one in made for error in one.errors]:
        raise RunFailed(f"{len(errors)} runs have no result. The first: {errors[0]}")
    err.print(f"The figures are in {folder}")
