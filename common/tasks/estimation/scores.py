"""From trials to a user's sums, and from all users' sums to decibels."""

import math

from airfed.common.estimation.data.trial import Trial
from airfed.common.tasks.base import Sums
from airfed.common.units import to_db

TERMS = ("signal", "pilot_noise", "target_noise", "scatter")
"""Sums beside the errors, for an NMSE that is not simply their mean."""


def terms_of(trial: Trial, weight: float) -> Sums:
    """`weight` is what each of the trial's samples counts for."""
    shares = (trial.power, trial.noise_var, trial.target_noise)
    sums = [weight * float((one / trial.unit).sum()) for one in shares]
    scatter = weight**2 * float((trial.scatter / trial.unit**2).sum())
    return dict(zip(TERMS, [*sums, scatter], strict=True))


def nmse_db(sums: Sums, name: str = "nmse") -> float:
    """An estimate from pilots can come out near or below 0, and then counts as its deviation."""
    error = max(sums[name] - sums.get("target_noise", 0), math.sqrt(sums.get("scatter", 0)))
    return to_db(error / sums.get("signal", sums["count"]))


def is_estimated(sums: Sums) -> bool:
    return sums.get("scatter", 0) > 0


def scored_snr_db(sums: Sums, wanted: float) -> float:
    """Received pilots may have more noise than was wanted."""
    return round(to_db(sums["signal"] / sums["pilot_noise"]), 2) if is_estimated(sums) else wanted


def at_place(sums: Sums, place: int) -> Sums:
    """The sums at one SNR of the curve, which are named as in "ls@2"."""
    end = f"@{place}"
    found = {name.removesuffix(end): one for name, one in sums.items() if name.endswith(end)}
    return found | {"count": sums["count"]}
