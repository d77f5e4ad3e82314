"""The `training` table."""

from typing import Literal

from airfed.common.scenario.sections.keys import Choice, Number, Section, Whole, key


class Training(Section):
    """How a user computes its update, and how the server steps."""

    method: Choice[str] = key("gradient", "What a user computes: gradient, or module:name.")
    step: Number = key(0.015, "Step size in the first round.", gt=0, le=1e30)
    final_step: Number | None = key(
        None,
        "Step size in the last round: 4e-4 for the vote, else 1e-4; at most step.",
        gt=0,
        le=1e30,
    )
    decay: Choice[Literal["geometric", "linear"]] = key(
        "geometric", "How the step size falls: geometric or linear."
    )
    batch: Whole = key(
        1, "Samples in each user's gradient; for the ensemble, blocks of them.", ge=1, le=4096
    )
    optimizer: Choice[Literal["adam", "sgd"]] = key("adam", "For averaging: adam or sgd.")
    weighting: Choice[Literal["samples", "equal"]] = key(
        "samples", "For averaging: a user counts by its number of samples, or all count equal."
    )
    momentum: Number | None = key(
        None, "For averaging, also Adam's first decay rate: 0.9; 0 with error feedback.", ge=0, lt=1
    )
    clip_norm: Number = key(1.0, "A longer gradient is shortened to this; 0 for never.", ge=0)
    local_steps: Whole = key(1, "Batches whose mean gradient a user sends.", ge=1, le=10**4)
    local_step: Number = key(0.01, "A user's own step size between those batches.", ge=0)
    noise_penalty: Number = key(0.0, "Adds this times the gradient's energy to the loss.", ge=0)
