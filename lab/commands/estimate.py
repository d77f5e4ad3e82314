"""`airfed estimate`."""

from pathlib import Path
from typing import Annotated

import typer

from airfed.lab.console import Json, out, print_json


def estimate(
    file: Annotated[Path, typer.Argument(help="Holds pilots (sample, rx, tx), maybe noise_var.")],
    target: Annotated[Path, typer.Option("--out", help="The new .npz file for the channels.")],
    model: Annotated[Path | None, typer.Option(help="The folder of a finished run.")] = None,
    method: Annotated[
        str | None, typer.Option(help="ls, nomp or adce, in place of a model.")
    ] = None,
    noise_var: Annotated[
        float | None,
        typer.Option(help="Of each complex entry.", show_default="the file's, or estimated"),
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Let the model load its plug-in.")] = False,
    as_json: Json = False,
) -> None:
    """Estimate channels from received pilots.

    With pilots of (sample, subcarrier, rx, tx), evenly spaced subcarriers are estimated together.

    Example: airfed estimate pilots.npz --model runs/first --out channels.npz
    """
    from airfed.lab.estimating import estimate_file

    done = estimate_file(file, target, model=model, method=method, noise_var=noise_var, trust=trust)
    if as_json:
        print_json(done)
    else:
        out.print(
            f"Wrote channels {tuple(done['shape'])} to {target}. With the noise variance "
            f"{done['noise_var']}, the median SNR is {done['median_snr_db']:.1f} dB."
        )
