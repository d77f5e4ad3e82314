"""Results' and keys' names in words, for reports and figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

UNITS = {"db": "dB", "dbm": "dBm", "s": "s", "j": "J", "w": "W", "hz": "Hz", "m": "m"}
CAPITALS = {
    "adce",
    "ber",
    "csi",
    "gmm",
    "lmmse",
    "ls",
    "mmse",
    "nmse",
    "nomp",
    "ris",
    "rmse",
    "snr",
}


def label(name: str) -> str:
    """`validation_nmse_db` as "Validation NMSE, dB"."""
    words = name.replace("cramer_rao", "Cramér-Rao bound").replace(".", "_").split("_")
    unit = f", {UNITS[words.pop()]}" if len(words) > 1 and words[-1] in UNITS else ""
    text = " ".join(word.upper() if word in CAPITALS else word for word in words)
    return text[:1].upper() + text[1:] + unit


@dataclass(frozen=True)
class ScoreStyle:
    """How a task's score is shown."""

    label: str
    unit: str = ""
    """Such as dB. With %, a score from 0 to 1 is shown as a percentage."""
    lower_is_better: bool = False

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        """As the run's task has stated it, or else as the name of its score suggests."""
        if stated := summary.get("score_style"):
            return cls(**stated)
        words, _, unit = label(summary.get("score_name", "")).partition(", ")
        return cls(words, unit, lower_is_better=unit == "dB")

    def text(self, score: float) -> str:
        form = {"%": "{:.1%}", "dB": "{:.1f} dB"}.get(self.unit, "{:.4g} {}")
        return form.format(score, self.unit).strip()
