"""The `training` and `faults` tables."""

from typing import Literal

from airfed.common.scenario.sections.keys import Choice, Number, Section, Whole, key


class Training(Section):
    """How the server steps."""

    step: Number = key(0.015, "Step size in the first round.", gt=0, le=1e30)
    final_step: Number = key(1e-4, "Step size in the last round; it falls geometrically.", gt=0)
    batch: Whole = key(1, "Samples in each user's gradient.", ge=1, le=4096)
    optimizer: Choice[Literal["adam", "sgd"]] = key("adam", "For averaging: adam or sgd.")
    momentum: Number = key(0.9, "For averaging: momentum, or Adam's first decay rate.", ge=0, lt=1)
    clip_norm: Number = key(1.0, "A longer gradient is shortened to this; 0 for never.", ge=0)


class Faults(Section):
    """How long the server waits, and for how many."""

    quorum: Number = key(0.5, "The share of users that must answer in a round.", gt=0, le=1)
    join_s: Number = key(300.0, "The wait for all users at the start.", gt=0, le=1e6)
    round_s: Number = key(60.0, "The wait for replies in a round.", gt=0, le=1e6)
    score_s: Number = key(1800.0, "The wait for scores.", gt=0, le=1e6)
