"""Every scenario key, with its default, its limits and the sentence that documents it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

AXES = ("sample", "user", "subcarrier", "rx", "tx")
FLOAT_BITS = 32


def _fold_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _refuse_truth_values(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _split_axes(value: object) -> object:
    if not isinstance(value, str):
        return value
    axes = value.lower().replace(",", " ").split()
    if not set(axes) <= set(AXES) or len(set(axes)) < len(axes):
        raise ValueError(f"should name each axis once, out of: {' '.join(AXES)}")
    return " ".join(axes)


Names = TypeVar("Names")
Choice = Annotated[Names, BeforeValidator(_fold_case)]
Whole = Annotated[int, BeforeValidator(_refuse_truth_values)]
Number = Annotated[float, BeforeValidator(_refuse_truth_values)]
Decibels = Annotated[Number, Field(ge=-250, le=250)]


def key(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Training(Section):
    """How the server steps."""

    step: Number = key(0.01, "Step size in the first round.", gt=0, le=1e30)
    final_step: Number = key(2e-4, "Step size in the last round; it falls geometrically.", gt=0)
    batch: Whole = key(1, "Samples in each user's gradient.", ge=1, le=4096)
    optimizer: Choice[Literal["adam", "sgd"]] = key("adam", "For averaging: adam or sgd.")
    momentum: Number = key(0.9, "For averaging: momentum, or Adam's first decay rate.", ge=0, lt=1)
    clip_norm: Number = key(1.0, "A longer gradient is shortened to this; 0 for never.", ge=0)


class Data(Section):
    """The users' downlink channels: simulated, or from a file."""

    file: Path | None = key(None, "Channels to learn from, in place of simulated ones.")
    variable: str | None = key(None, "The array in the file; needed if several could be meant.")
    axes: Annotated[str, BeforeValidator(_split_axes)] | None = key(
        None, 'The array\'s axes in order, such as "rx tx sample"; needed if not evident.'
    )
    split: Choice[Literal["direction", "random", "user"]] = key(
        "direction", "How a file is shared among users: direction, random, or its user axis."
    )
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


class Uplink(Section):
    """What a gradient passes through on its way to the server."""

    bits: Whole | None = key(
        None, "Bits a weight: 1 (signs; the vote's), 2 to 16, or 32 (floats; averaging's)."
    )
    encoder: Choice[str] = key("auto", "sign, uniform or float; auto goes by uplink.bits.")
    channel: Choice[str] = key("radio", "radio, ideal, awgn, erasure or ber.")
    snr_db: Decibels = key(15.0, "For awgn: the SNR of each symbol.")
    erasure: Number = key(0.05, "For erasure: the share of the weights that is lost.", ge=0, lt=1)
    ber: Number = key(0.01, "For ber: the chance that a bit flips.", ge=0, le=0.5)

    @model_validator(mode="after")
    def _known_width(self) -> Self:
        if self.bits not in {None, *range(1, 17), FLOAT_BITS}:
            raise ValueError(f"uplink.bits is {self.bits}; use 1 to 16, or 32 for floats")
        return self


class Radio(Section):
    """The uplink's cell: a control radio of its own, apart from the array that is estimated."""

    file: Path | None = key(None, "Uplink channels, in place of the simulated cell.")
    power_dbm: Decibels = key(20.0, "Transmit power of all users together.")
    noise_dbm: Decibels = key(-80.0, "Noise power on a subcarrier.")
    band_hz: Number = key(180e3, "Width of a sub-band, which sets the symbol time.", gt=0)
    setting: Whole = key(2, "1: all users near the RIS. 2: half of them far away.", ge=1, le=2)
    bands: Whole = key(32, "Sub-bands of the simulated cell.", ge=1, le=4096)
    antennas: Whole = key(5, "Receive antennas of the simulated cell.", ge=1, le=256)
    elements: Whole = key(40, "RIS elements of the simulated cell; 0 for no RIS.", ge=0, le=4096)
    correlation: Number = key(0.95, "Of the fading from round to round; 1 is static.", ge=0, le=1)
    file_rician_db: Decibels | None = key(None, "Adds fading to a file, at this Rician factor.")
    blocked: tuple[Whole, ...] = key((), "Users, counted from 0, whose links are blocked.")
    blockage_db: Decibels = key(60.0, "The extra loss of a blocked user.")


class Allocation(Section):
    """The RIS, power and sub-band optimizer."""

    solver: Choice[str] = key("fast", "fast, or the baselines random-ris and no-ris.")
    phase_bits: Whole = key(0, "Resolution of the RIS phases; 0 for continuous.", ge=0, le=8)
    coverage: bool | None = key(
        None, "Serve every user. On unless the users' data are identically distributed."
    )


class Evaluation(Section):
    """Scores, on data that training never sees."""

    every: Whole = key(50, "Rounds between validations, each followed by a checkpoint.", ge=1)
    snr_db: Decibels = key(20.0, "SNR of the pilots that are scored.")
    samples: Whole = key(100, "Test samples of each user.", ge=1, le=10**5)


class Faults(Section):
    """How long the server waits, and for how many."""

    quorum: Number = key(0.5, "The share of users that must answer in a round.", gt=0, le=1)
    join_s: Number = key(300.0, "The wait for all users at the start.", gt=0, le=1e6)
    round_s: Number = key(60.0, "The wait for replies in a round.", gt=0, le=1e6)
    score_s: Number = key(1800.0, "The wait for scores.", gt=0, le=1e6)


class Scenario(Section):
    """All that decides a run's result."""

    seed: Whole = key(0, "Fixes every random draw.", ge=0, lt=2**63)
    rounds: Whole = key(1200, "Rounds of training.", ge=1, le=10**7)
    users: Whole | None = key(None, "8, or as many as radio.file holds.", ge=1, le=10**4)
    task: Choice[str] = key("estimation", "What is learned.")
    strategy: Choice[str] = key("vote", "vote (one-bit majority) or average.")
    training: Training = Training()
    data: Data = Data()
    uplink: Uplink = Uplink()
    radio: Radio = Radio()
    allocation: Allocation = Allocation()
    evaluation: Evaluation = Evaluation()
    faults: Faults = Faults()

    @property
    def user_count(self) -> int:
        """`users`, which loading has settled."""
        assert self.users is not None
        return self.users

    def flat(self) -> dict[str, Any]:
        """Every key by its dotted name, with JSON values."""
        return flatten(self.model_dump(mode="json"))


def flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat
