"""Estimating the channels in a user's file of pilots."""

from pathlib import Path
from typing import Any

import numpy as np

from airfed.common.arrays import Complex, Real, power
from airfed.common.errors import BadInput
from airfed.common.estimation.noise import estimate_noise_var
from airfed.common.estimation.nomp import nomp
from airfed.common.estimation.pilots import Estimator, least_squares
from airfed.common.files import ArrayFile
from airfed.common.registry import Registry

METHODS = Registry[Estimator]("--method", {"ls": least_squares, "nomp": nomp})


def trained_estimator(run: Path, tx: int) -> Estimator:
    """The model of a run folder, or of a model file, for pilots from `tx` antennas."""
    from airfed.common.estimation.network import PathNetwork
    from airfed.common.weights import read_model
    from airfed.server.run_folder import RunFolder

    state, task, shape = read_model(run if run.is_file() else RunFolder(run).model_file)
    if task != "estimation":
        raise BadInput(f"{run} holds a model for the task {task}, which estimates no channels.")
    if shape[-1] != tx:
        raise BadInput(
            f"The model in {run} has learned an array of {shape[-1]} antennas, but the pilots "
            f"have {tx}. Their axes must be (sample, rx, tx)."
        )
    model = PathNetwork(tx)
    model.load_state_dict(state)
    return model.estimate


def estimate_file(
    path: Path, out: Path, *, model: Path | None, method: str | None, noise_var: float | None
) -> dict[str, Any]:
    """Write `channels` and `noise_var` to `out`, and return what was done."""
    if (model is None) == (method is None):
        raise BadInput("Give either --model RUN_DIR or --method, such as --method nomp.")
    if out.suffix != ".npz" or out.exists() or not out.parent.is_dir():
        raise BadInput(f"--out {out} must be a new .npz file, in a folder that exists.")
    file = ArrayFile(path)
    pilots = file.channels("pilots", 3)
    if pilots.ndim != 3 or not pilots.size or not np.iscomplexobj(file["pilots"]):
        found = f"{file['pilots'].dtype} {pilots.shape}"
        raise BadInput(f"{path}: pilots is {found}; it must be complex (sample, rx, tx).")
    if not (live := pilots.any((1, 2))).any():
        raise BadInput(f"{path}: pilots is all zero.")
    estimator = trained_estimator(model, pilots.shape[2]) if model else METHODS[method or ""]

    variances, source = _noise_variances(file, pilots, noise_var, live)
    channels = np.zeros_like(pilots)
    channels[live] = estimator(pilots[live], variances[live])
    try:
        np.savez(out, channels=channels, noise_var=variances)
    except OSError as error:
        raise BadInput(f"--out {out} cannot be written: {error.strerror}.") from None
    snr = np.median(power(pilots[live]).mean((1, 2)) / variances[live]) - 1
    return {
        "out": str(out),
        "shape": list(pilots.shape),
        "noise_var": source,
        "median_snr_db": float(10 * np.log10(max(snr, 1e-3))),
    }


def _noise_variances(
    file: ArrayFile, pilots: Complex, stated: float | None, live: Any
) -> tuple[Real, str]:
    if stated is None and "noise_var" not in file.arrays:
        return estimate_noise_var(pilots), "estimated"
    where = f"{file.path}: noise_var" if stated is None else "--noise-var"
    given = np.ravel(file["noise_var"] if stated is None else stated)
    if len(given) not in {1, len(pilots)} or np.iscomplexobj(given):
        raise BadInput(
            f"{where} must be one real number, or one for each of {len(pilots)} samples."
        )
    variances = np.broadcast_to(given.astype(float), len(pilots))
    if not np.all((variances[live] > 0) & np.isfinite(variances[live])):
        raise BadInput(f"{where} must be above 0: it is a linear variance, not decibels.")
    return variances, "given"
