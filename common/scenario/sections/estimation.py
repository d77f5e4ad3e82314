"""The `data`, `model` and `evaluation` tables."""

from dataclasses import fields
from typing import Literal, Self

from pydantic import model_validator

from airfed.common.files.axis_names import FileLayout
from airfed.common.scenario.sections.data_file import DataFile
from airfed.common.scenario.sections.keys import Choice, Decibels, Number, Section, Whole, key


class Data(DataFile):
    """The users' downlink channels, simulated or from a file, and their pilots and labels."""

    generator: str = key("geometric", "What simulates the channels: geometric, or module:name.")
    rx: Whole | None = key(
        None, "Antennas at each user, or the RIS's elements: 32, or the file's.", ge=1, le=1024
    )
    tx: Whole | None = key(None, "Antennas at the base station: 128, or the file's.", ge=2, le=1024)
    array: Choice[Literal["ideal", "imperfect", "irregular"]] | None = key(
        None, "The base station's array: imperfect, irregular, or ideal (a file as it is)."
    )
    subcarriers: Whole = key(16, "Subcarriers of each simulated channel.", ge=1, le=1024)
    paths: Whole = key(5, "Paths of each simulated channel.", ge=1, le=100)
    realizations: Whole = key(100, "Simulated channels that each user trains on.", ge=1, le=10**5)
    wideband: bool = key(False, "Whether a sample holds all subcarriers, in place of one.")
    pilots: Whole | None = key(None, "Pilots of the base station; one an antenna if unset.", ge=2)
    pilot_design: Choice[Literal["chirp", "dft"]] = key(
        "chirp", "For fewer pilots than antennas: chirp, or dft, which leaves sectors blind."
    )
    ris: Choice[Literal["none", "on-off", "dft"]] = key(
        "none", "The patterns of a RIS before single-antenna users: on-off, dft, or none."
    )
    leakage: Number = key(0.0, "The amplitude that an element reflects when off.", ge=0, le=0.4)
    insertion_loss: Number = key(0.0, "The amplitude that an element loses when on.", ge=0, le=0.4)
    min_snr_db: Decibels = key(0.0, "Training pilots have an SNR from this...")
    max_snr_db: Decibels = key(30.0, "...to this, uniform in decibels.")
    labels: Choice[Literal["exact", "noisy", "adce"]] = key(
        "exact", "What training takes for the channel: exact, noisy, or the adce estimate."
    )
    label_snr_db: Decibels = key(30.0, "For noisy and adce labels: the SNR of their pilots.")
    training: Choice[Literal["federated", "centralized", "local"]] = key(
        "federated", "Whose data a gradient is of: federated, centralized (all), or local (one)."
    )
    local_user: Whole = key(0, "For local: the one user whose data are learned from.", ge=0)
    upload_bits: Whole | None = key(
        None, "For centralized: upload one sample a realization, at so many bits.", ge=2, le=16
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        faults = {
            "data.min_snr_db is above data.max_snr_db": self.min_snr_db > self.max_snr_db,
            "data.ris has one subcarrier; leave data.wideband out": (
                self.wideband and self.ris != "none"
            ),
            "data.array = irregular needs the paths' angles, which a file lacks; use imperfect": (
                self.file and self.array == "irregular"
            ),
            "data.variable, data.axes, data.split and data.position are for data.file; give one": (
                not self.file
                and (self.variable or self.axes or self.position or self.split != "direction")
            ),
            "data.upload_bits needs data.training = centralized": (
                self.upload_bits and self.training != "centralized"
            ),
            "data.file and data.generator both give the channels; leave one out": (
                self.file and self.generator.lower() != "geometric"
            ),
        }
        for fault, found in faults.items():
            if found:
                raise ValueError(fault)
        return self

    @property
    def layout(self) -> FileLayout:
        return FileLayout(**{key.name: getattr(self, key.name) for key in fields(FileLayout)})


class Model(Section):
    """The estimator that is trained."""

    name: str = key("paths", "paths (airfed's own), channelnet, sf-cnn, mlp, or module:name.")
    gate: bool | None = key(
        None, "For paths: also learn the channels' diffuse part. If unset, for data.file only."
    )
    filters: Whole | None = key(None, "Of each convolution: 128; 64 for sf-cnn.", ge=1, le=4096)
    units: Whole = key(1024, "For channelnet and mlp: of each dense layer.", ge=2, le=2**16)
    dropout: Number = key(0.5, "For channelnet and mlp: the share of units left out.", ge=0, le=0.9)


class Evaluation(Section):
    """Scores, on data that training never sees."""

    every: Whole = key(50, "Rounds between validations, each followed by a checkpoint.", ge=1)
    snr_db: Decibels = key(20.0, "SNR of the pilots that are scored.")
    curve_snr_db: tuple[Decibels, ...] = key((), "Further SNRs for the final test.", max_length=12)
    samples: Whole = key(100, "Test samples of each user.", ge=1, le=10**5)
    baselines: bool = key(True, "Whether the final test runs the baselines that take time.")
    known_noise: bool = key(True, "Whether the final test tells the model the noise variance.")
