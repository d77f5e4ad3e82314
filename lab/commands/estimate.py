"""`airfed estimate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from airfed.lab.output.console import Json, out, print_json


def estimate(
    file: Annotated[Path, typer.Argument(help="Holds pilots (sample, rx, tx), maybe noise_var.")],
    target: Annotated[Path, typer.Option("--out", help="The new .npz or .mat file.")],
    model: Annotated[Path | None, typer.Option(help="The folder of a finished run.")] = None,
    method: Annotated[
        str | None, typer.Option(help="ls, nomp or adce, in place of a model.")
    ] = None,
    noise_var: Annotated[
        float | None,
        typer.Option(help="Of each complex entry.", show_default="the file's, or estimated"),
    ] = None,
    variable: Annotated[
        str | None, typer.Option(help="The array in the file.", show_default="pilots")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(help="Its axes, as in data.axes.", show_default="sample rx tx")
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Let the model load its plug-in.")] = False,
    device: Annotated[
        Literal["cpu", "cuda"], typer.Option(help="Where the model computes.", case_sensitive=False)
    ] = "cpu",
    as_json: Json = False,
) -> None:
    """Estimate channels from received pilots.

    With pilots of (sample, subcarrier, rx, tx), evenly spaced subcarriers are estimated together.

    Example: airfed estimate pilots.npz --model runs/first --out channels.npz
    """
    from airfed.lab.data.estimating import estimate_file

    done = estimate_file(
        file,
        target,
        model=model,
        method=method,
        noise_var=noise_var,
        variable=variable,
        axes=axes,
        trust=trust,
        device=device,
    )
    if as_json:
        print_json(done)
        return
    sizes = ", ".join(
        f"{size} {axis}" for size, axis in zip(done["shape"], done["axes"], strict=True)
    )
    snr = f"{done['median_snr_db']:.1f} dB"
    noise = {
        "given": f"The median SNR is {snr}.",
        "estimated": f"The noise variance was estimated: the median SNR is about {snr}, or more.",
    }
    out.print(f"Wrote channels as ({sizes}) to {target}. {noise[done['noise_var']]}")
