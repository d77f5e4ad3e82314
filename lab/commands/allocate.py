"""`airfed allocate`."""

from pathlib import Path
from typing import Annotated

import typer

from airfed.common.errors import BadInput
from airfed.lab.console import Json, out, print_json

PAPER_DEVICES = 11


def allocate(
    file: Annotated[
        Path | None,
        typer.Argument(help="Uplink channels.", show_default="a draw of the paper's Setting II"),
    ] = None,
    power_dbm: Annotated[float, typer.Option(help="Transmit power of all devices together.")] = 30,
    noise_dbm: Annotated[float, typer.Option(help="Noise power on a subcarrier.")] = -50,
    solver: Annotated[str, typer.Option(help="As allocation.solver in a scenario.")] = "fast",
    phase_bits: Annotated[int, typer.Option(help="RIS phase resolution; 0 is continuous.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the draw, and the solver's.")] = 0,
    as_json: Json = False,
) -> None:
    """Choose devices, sub-bands, powers and RIS phases for one set of channels.

    Example: airfed allocate uplink.mat --power-dbm 45 --noise-dbm -50
    """
    from airfed.common.radio.file import read_uplink
    from airfed.common.radio.medium import Medium
    from airfed.common.scenario.sections.radio import Radio
    from airfed.lab.tables import plan_table
    from airfed.server import allocation

    channels, *later = (
        read_uplink(file) if file else [Medium(Radio(), PAPER_DEVICES, seed).estimate()]
    )
    if later:
        raise BadInput(f"{file} holds {1 + len(later)} time steps, and a plan is for one.")
    plan = allocation.allocate(
        channels, power_dbm, noise_dbm, solver, phase_bits=phase_bits, seed=seed
    )
    if not len(plan.solution.devices):
        raise BadInput(f"With --solver {solver}, no device of {file} reaches the base station.")
    document = {name: getattr(plan, name).tolist() for name in ("band", "power_w", "phases", "ber")}
    document |= {"objective": plan.objective, "lower_bound": plan.lower_bound}
    if as_json:
        print_json(document)
        return
    out.print(plan_table(document), soft_wrap=False)
    out.print(
        f"{len(plan.solution.devices)} of {channels.devices} devices send. Objective "
        f"{plan.objective:.6g}; none is below {plan.lower_bound:.6g}. --json adds the RIS phases."
    )
