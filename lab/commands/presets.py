"""`airfed presets`."""

from typing import Annotated

import typer

from airfed.lab.output.console import out


def presets(
    name: Annotated[str | None, typer.Argument(help="The preset to print.")] = None,
) -> None:
    """List the presets, or print one as commented TOML to start from.

    Example: airfed presets quick > mine.toml
    """
    from airfed.common.scenario.load import load_scenario, preset_names, preset_path, read_keys
    from airfed.common.scenario.render import render
    from airfed.common.scenario.schema import Scenario

    def purpose(preset: str) -> str:
        return preset_path(preset).read_text(encoding="utf-8").splitlines()[0]

    if name is None:
        for preset in preset_names():
            out.print(f"{preset:<13}{purpose(preset).removeprefix('# ')}")
        return
    # A key that follows from others is shown but not stated, so that it goes on following them.
    derived = {key for key, default in Scenario().flat().items() if default is None}
    unstated = derived - read_keys(preset_path(name)).keys()
    print(
        purpose(name), render(load_scenario(preset_path(name)), unstated=unstated), sep="\n", end=""
    )
