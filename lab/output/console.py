"""The options and the output that commands have in common."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

# Markup is off so that a user's brackets, in a path or a value, stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a scenario key. May be repeated."),
]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
