"""The `data`, `model` and `evaluation` tables."""

from typing import Literal, Self

from pydantic import model_validator

from airfed.common.scenario.sections.data_file import DataFile
from airfed.common.scenario.sections.keys import Choice, Decibels, Section, Whole, key


class Data(DataFile):
    """The users' downlink channels: simulated, or from a file."""

    rx: Whole | None = key(None, "Antennas at each user: 32, or the file's.", ge=1, le=1024)
    tx: Whole | None = key(None, "Antennas at the base station: 128, or the file's.", ge=2, le=1024)
    array: Choice[Literal["ideal", "imperfect"]] | None = key(
        None, "The base station's array: imperfect, or ideal, which leaves a file as it is."
    )
    subcarriers: Whole = key(16, "Subcarriers of each simulated channel.", ge=1, le=1024)
    paths: Whole = key(5, "Paths of each simulated channel.", ge=1, le=100)
    realizations: Whole = key(100, "Simulated channels that each user trains on.", ge=1, le=10**5)
    min_snr_db: Decibels = key(0.0, "Training pilots have an SNR from this...")
    max_snr_db: Decibels = key(30.0, "...to this, uniform in decibels.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_snr_db > self.max_snr_db:
            raise ValueError("data.min_snr_db is above data.max_snr_db")
        return self


class Model(Section):
    """The estimator that is trained."""

    name: Choice[str] = key("paths", "paths is airfed's own.")


class Evaluation(Section):
    """Scores, on data that training never sees."""

    every: Whole = key(50, "Rounds between validations, each followed by a checkpoint.", ge=1)
    snr_db: Decibels = key(20.0, "SNR of the pilots that are scored.")
    samples: Whole = key(100, "Test samples of each user.", ge=1, le=10**5)
