"""`airfed bench`."""

import pkgutil
from typing import Annotated

import typer

from airfed.common.registry import Registry
from airfed.lab import benchmarks
from airfed.lab.console import Json, err, out, print_json

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]


def bench(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"Out of: {', '.join(NAMES)}.", show_default="all")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time airfed beside its peers, on this machine. Run it with nothing else going.

    Example: airfed bench allocation
    """
    from airfed.lab.tables import rows_table

    known = Registry("airfed bench", {name: name for name in NAMES})
    results = {}
    for name in [known[name] for name in names or NAMES]:
        module = pkgutil.resolve_name(f"{benchmarks.__name__}.{name}")
        err.print(f"{name}: {module.__doc__}")
        results[name] = module.measure()
        if not as_json:
            out.print(rows_table(results[name]), soft_wrap=False)
    if as_json:
        print_json(results)
