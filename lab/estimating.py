"""Estimating the channels in a user's file of pilots."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.common.errors import BadInput
from airfed.common.estimation.adce import adce
from airfed.common.estimation.noise import estimate_noise_var
from airfed.common.estimation.nomp import nomp
from airfed.common.estimation.pilots import PLAIN, Estimator, mean_power
from airfed.common.files import ArrayFile
from airfed.common.registry import Registry

if TYPE_CHECKING:
    from airfed.common.estimation.model import ChannelModel

METHODS = Registry[Estimator]("--method", {"ls": PLAIN.least_squares, "nomp": nomp, "adce": adce})
LEAST_TELLING_SNR = 0.4
"""Below this apparent SNR, a channel that fills every dimension would look the same."""


def read_estimator(run: Path, *, trust: bool = False) -> "ChannelModel":
    """The model of a run folder, or of a model file. Only with `trust` may it name a plug-in."""
    from airfed.common.estimation.model import DESIGN
    from airfed.common.estimation.models import MODELS
    from airfed.common.weights import read_model
    from airfed.server.run_folder import RunFolder

    state, task, _ = read_model(run if run.is_file() else RunFolder(run).model_file)
    if task != "estimation":
        raise BadInput(f"{run} holds a model for the task {task}, which estimates no channels.")
    try:
        design = DESIGN.validate_json(state["_extra_state"].numpy().tobytes())
    except (KeyError, ValueError):
        raise BadInput(
            f"The model in {run} does not say how it is built. Train it again."
        ) from None
    if design.name.lower() not in MODELS.parts and not trust:
        raise BadInput(f"The model in {run} runs the code {design.name}. Allow that with --trust.")
    model = MODELS[design.name](design)
    try:
        model.load_state_dict(state)
    except RuntimeError:
        raise BadInput(f"The weights in {run} do not fit {design.name}. Train it again.") from None
    return model.eval()


def estimate_file(
    path: Path,
    out: Path,
    *,
    model: Path | None,
    method: str | None,
    noise_var: float | None,
    trust: bool = False,
) -> dict[str, Any]:
    """Write `channels` and `noise_var` to `out`, and return what was done."""
    if (model is None) == (method is None):
        raise BadInput("Give either --model RUN_DIR or --method, such as --method nomp.")
    if out.suffix != ".npz" or out.exists() or not out.parent.is_dir():
        raise BadInput(f"--out {out} must be a new .npz file, in a folder that exists.")
    file = ArrayFile(path)
    stored = file.channels("pilots", 3)
    if stored.ndim not in {3, 4} or not stored.size or not np.iscomplexobj(file["pilots"]):
        raise BadInput(
            f"{path}: pilots is {file['pilots'].dtype} {stored.shape}; it must be complex "
            "(sample, rx, tx) or (sample, subcarrier, rx, tx)."
        )
    pilots = stored if stored.ndim == 4 else stored[:, None]
    live: Any = pilots.any((1, 2, 3))
    if not live.any():
        raise BadInput(f"{path}: pilots is all zero.")
    pilots, trained = pilots[live], model and read_estimator(model, trust=trust)
    if trained:
        pilots = _as_received(pilots, trained)
    estimator = trained.estimate if trained else METHODS[method or ""]

    given = _given_noise_var(file, noise_var, live)
    find_noise = trained.noise_var if trained else estimate_noise_var
    variances = find_noise(pilots) if given is None else given
    snr = np.median(mean_power(pilots) / variances) - 1
    if given is None and snr < LEAST_TELLING_SNR and estimator != METHODS["ls"]:
        raise BadInput(
            f"{path}: the noise cannot be told from the channels, which are too weak or fill "
            "every direction. Give --noise-var, or put noise_var in the file."
        )
    estimates = estimator(pilots, variances)
    channels, used = (
        np.zeros((len(live), *estimates.shape[1:]), estimates.dtype),
        np.zeros(len(live)),
    )
    channels[live], used[live] = estimates, variances
    channels = channels if stored.ndim == 4 else channels[:, 0]
    try:
        np.savez(out, channels=channels, noise_var=used)
    except OSError as error:
        raise BadInput(f"--out {out} cannot be written: {error.strerror}.") from None
    return {
        "out": str(out),
        "shape": list(channels.shape),
        "noise_var": "estimated" if given is None else "given",
        "median_snr_db": float(10 * np.log10(max(snr, 1e-3))),
    }


def _as_received(pilots: Complex, model: "ChannelModel") -> Complex:
    """With fewer pilots than antennas, a file may hold them as received or as the paper's G."""
    design, precoder = model.design, model.design.sounding.precoder
    rx, tx = pilots.shape[2:]
    widths = {design.tx} | ({precoder.shape[1]} if precoder is not None else set())
    if tx not in widths or (rx != design.rx and not model.takes_any_rx):
        raise BadInput(
            f"The model has learned {design.rx}x{design.tx} channels, but the pilots are "
            f"{rx}x{tx}. Their axes must be (sample, rx, tx)."
        )
    return pilots @ precoder if precoder is not None and tx == design.tx else pilots


def _given_noise_var(file: ArrayFile, stated: float | None, live: Any) -> Real | None:
    if stated is None and "noise_var" not in file.arrays:
        return None
    where = f"{file.path}: noise_var" if stated is None else "--noise-var"
    given = np.ravel(file["noise_var"] if stated is None else stated)
    if len(given) not in {1, len(live)} or np.iscomplexobj(given):
        raise BadInput(f"{where} must be one real number, or one for each of {len(live)} samples.")
    variances: Real = np.broadcast_to(given.astype(float), len(live))[live]
    if not np.all((variances > 0) & np.isfinite(variances)):
        raise BadInput(f"{where} must be above 0: it is a linear variance, not decibels.")
    return variances
