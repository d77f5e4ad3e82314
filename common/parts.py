"""What the replaceable parts of a round have in common."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import final

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Arrays
from airfed.common.errors import BadInput
from airfed.common.seeding import stream


@dataclass(frozen=True)
class PartContext:
    """Where and when a part is running."""

    seed: int = 0
    purpose: str = ""
    user: int | None = None
    """None for work that the base station does for all users."""
    round: int = 0
    state: Arrays = field(default_factory=dict)
    """The part's own arrays. They last from round to round, and are in the checkpoint."""

    @cached_property
    def rng(self) -> Generator:
        """The part's own random stream for this user and round."""
        return self.stream(self.purpose)

    def stream(self, purpose: str) -> Generator:
        """A stream from its start, so that the device and the base station can draw the same."""
        return stream(self.seed, purpose, self.user or 0, self.round)


class Part:
    """A trainer, a stage, an encoder, a channel, a scheduler or a rule."""

    @cached_property
    def context(self) -> PartContext:
        return PartContext()

    def enter(self, seed: int, purpose: str, user: int | None, round_: int) -> None:
        """Called by airfed before each use."""
        vars(self)["context"] = PartContext(seed, purpose, user, round_, self.context.state)

    def state(self) -> Arrays:
        """All that the part remembers."""
        return self.context.state

    @final
    def saved_state(self) -> Arrays:
        """`state` as arrays that a checkpoint can hold."""
        for name, value in (state := self.state()).items():
            if not isinstance(name, str) or np.asarray(value).dtype.kind not in "biufcU":
                raise BadInput(
                    f"{type(self).__name__} keeps a {type(value).__name__} under {name!r} in its "
                    "state, which holds only NumPy arrays and numbers, under names that are text."
                )
        return {name: np.asarray(value) for name, value in state.items()}

    def restore(self, state: Arrays) -> None:
        """Go on from `state`."""
        self.context.state.update(state)
