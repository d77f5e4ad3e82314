"""`airfed channels`."""

from pathlib import Path
from typing import Annotated

import typer

from airfed.lab.output.console import out


def channels(
    model: Annotated[str, typer.Argument(help="cdl-a to cdl-e, or umi.")],
    target: Annotated[Path, typer.Option("--out", help="The new .npz file.")],
    samples: Annotated[int, typer.Option(min=1, help="Independent channels.")] = 4000,
    rx: Annotated[int, typer.Option(min=1, max=1024, help="Antennas at the user.")] = 8,
    tx: Annotated[int, typer.Option(min=2, max=1024, help="Antennas at the base station.")] = 32,
    subcarriers: Annotated[int, typer.Option(min=1, max=1024, help="120 kHz apart.")] = 1,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Draw 3GPP downlink channels at 28 GHz for data.file. Needs the extra `sionna`.

    Example: airfed channels cdl-c --out cdl-c.npz
    """
    from airfed.lab.data.standard_channels import export

    export(model.lower(), target, (samples, subcarriers, rx, tx), seed)
    axes = "sample subcarrier rx tx" if subcarriers > 1 else "sample rx tx"
    out.print(f'Wrote {target}. Train on it with data.file and data.axes = "{axes}".')
