"""From trials to a user's sums, and from all users' sums to decibels."""

import math
from collections.abc import Iterator, Sequence

from airfed.common.estimation.data.trial import LEAST_MEASURED_SNR, Trial
from airfed.common.tasks.base import Sums
from airfed.common.units import to_db

TERMS = ("signal", "pilot_noise", "target_noise", "scatter", "weak")
"""Sums beside the errors, for an NMSE that is not simply their mean."""
IMPOSSIBLE_DEVIATIONS = 5
"""Chosen by hand: chance does not put an estimated error this far below 0."""


def terms_of(trial: Trial, weight: float) -> Sums:
    """`weight` is what each of the trial's samples counts for."""
    shares = (trial.power, trial.noise_var, trial.target_noise)
    sums = [weight * max(float((one / trial.unit).sum()), 0) for one in shares]
    scatter = weight**2 * float((trial.scatter / trial.unit**2).sum())
    weak = weight * float((trial.power < trial.unit).sum())
    return dict(zip(TERMS, [*sums, scatter, weak], strict=True))


def nmse_db(sums: Sums, name: str = "nmse") -> float:
    """An estimate from pilots can come out near or below 0, and then counts as its resolution.

    That is its deviation, or as much as it lies below 0, since it is wrong by at least that.
    """
    return to_db(max(abs(_error(sums, name)), _deviation(sums)) / _signal(sums))


def is_estimated(sums: Sums) -> bool:
    return _deviation(sums) > 0


def is_resolved(sums: Sums, name: str) -> bool:
    return min(_error(sums, name), _signal(sums) / 2) >= _deviation(sums)


def scored_snr_db(sums: Sums, wanted: float) -> float:
    """Received pilots may have more noise than was wanted."""
    return round(to_db(_signal(sums) / sums["pilot_noise"]), 2) if is_estimated(sums) else wanted


def limits_of_estimate(sums: Sums, names: Sequence[str], *, by_sample: bool) -> Iterator[str]:
    """What a reader of the estimated scores `names` must know."""
    if min(_error(sums, name) for name in names) < -IMPOSSIBLE_DEVIATIONS * _deviation(sums):
        yield (
            "An estimated error is below 0, so the pilots have less noise than data.noise_var or "
            "the file's noise_var says. No estimated score holds until that is corrected."
        )
    elif unresolved := [name for name in names if not is_resolved(sums, name)]:
        listed = ", ".join("the trained model" if name == "nmse" else name for name in unresolved)
        yield (
            f"The test pilots are too few or too weak to measure the error of: {listed}. "
            "Those scores are only the resolution of the estimate."
        )
    if by_sample and (weak := sums["weak"] / sums["count"]) >= 0.01:
        yield (
            f"{weak:.0%} of the test pilots lie below {to_db(LEAST_MEASURED_SNR):.0f} dB SNR. They "
            "count in the estimated NMSE and its SNR by their power, and not as whole samples."
        )


def at_place(sums: Sums, place: int) -> Sums:
    """The sums at one SNR of the curve, which are named as in "ls@2"."""
    end = f"@{place}"
    found = {name.removesuffix(end): one for name, one in sums.items() if name.endswith(end)}
    return found | {"count": sums["count"]}


def _error(sums: Sums, name: str) -> float:
    return sums[name] - sums.get("target_noise", 0)


def _signal(sums: Sums) -> float:
    return max(sums.get("signal", sums["count"]), _deviation(sums))


def _deviation(sums: Sums) -> float:
    return math.sqrt(sums.get("scatter", 0))
