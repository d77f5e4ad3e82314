"""Who is worth hearing. A policy gives priorities, and the optimizer settles all the rest."""

import math
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from airfed.common.arrays import Index, Mask, Real
from airfed.common.errors import RunFailed
from airfed.common.parts import Part
from airfed.common.protocol.messages import Report
from airfed.common.radio import UplinkChannels
from airfed.common.registry import Registry
from airfed.common.scenario import Scenario

MEMORY_ROUNDS = 10
"""Influence is averaged over so many rounds: about half the default fading's coherence time."""
FAIRNESS = 4
"""Half the influence gives 2 to this power times the priority. More evens out at a cost in SNR."""
MAX_PRIORITY = 10
"""The cap keeps a very weak user from draining the others' power."""
OVERDUE_SNR = 0.03
"""Overdue users share a round while each could have this SNR. With 100 users on Fashion-MNIST, 0.1
served half as many and trained no better; below it, a sign says next to nothing."""


@dataclass(frozen=True)
class View:
    """What the base station knows before a round. Arrays are by user."""

    round: int
    present: Mask
    reachable: Mask
    """False where all the power and the whole RIS would still give little but noise."""
    samples: Index
    heard: Index
    """The rounds so far in which information arrived from the user."""
    reports: Mapping[int, Report]
    """On this round's gradients, if the policy `needs_reports`."""
    channels: UplinkChannels | None = None
    """The estimate; None, with `best_snr`, where there is no radio link."""
    best_snr: Real | None = None
    """With all the power that it may use, the best sub-band and the RIS to itself."""

    @classmethod
    def of_everyone(cls, round_: int, users: int) -> Self:
        """Outside a run: all are present, with one sample each, and none has been heard."""
        everyone = np.ones(users, bool)
        return cls(round_, everyone, everyone, np.ones(users, int), np.zeros(users, int), {})


class Policy(Part):
    """Wants all users alike, so the best links win. This is the one-bit paper's scheduler."""

    needs_reports = False

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    def priority(self, view: View) -> Collection[int] | ArrayLike:
        """A `set` of the users who are to send, or a weight of 0 or more for each user."""
        return view.present

    def record(self, influence: Real, view: View) -> None:
        """Learn each user's share in the round's step: 0 if unheard, 1 if alone and clear."""


class Coverage(Policy):
    """Keeps every user's data in the model.

    A user's priority rises as its influence falls behind. Where that is not enough, as among many
    users or in a static cell, rounds are set aside for those who have waited longest.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        patience: Annotated[
            int, Field(ge=1, description="Rounds unheard, after which a user is overdue.")
        ] = 20,
        every: Annotated[
            int, Field(ge=1, description="One round in so many goes to overdue users.")
        ] = 3,
    ) -> None:
        super().__init__(scenario)
        self._patience, self._every, users = patience, every, scenario.user_count
        self.context.state.update(
            influence=np.full(users, 1 / math.sqrt(users)),
            heard=np.zeros(users, int),
            last_served=np.zeros(users, int),
        )

    def priority(self, view: View) -> set[int] | Real:
        state, eligible = self.context.state, view.present & view.reachable
        state["last_served"][view.heard > state["heard"]] = view.round - 1
        state["heard"] = view.heard
        if view.round % self._every == 0 and len(overdue := self._overdue(view, eligible)):
            # Their turn counts even if it fails, or one who cannot be heard would take every turn.
            state["last_served"][overdue] = view.round
            return set(overdue.tolist())
        influence = state["influence"]
        lead = influence.max(where=eligible, initial=0) or 1.0
        lag = lead / np.maximum(influence, lead * MAX_PRIORITY ** (-1 / FAIRNESS))
        priority: Real = eligible * lag**FAIRNESS
        return priority

    def _overdue(self, view: View, eligible: Mask) -> Index:
        """Those who have waited longest, as many as the power can serve in one round."""
        if view.channels is None or view.best_snr is None:
            return np.empty(0, int)
        waited = view.round - self.context.state["last_served"]
        users = np.flatnonzero(eligible & (waited > self._patience))
        users = users[np.argsort(-waited[users], kind="stable")][: view.channels.bands]
        shares = np.cumsum(OVERDUE_SNR / view.best_snr[users])
        return users[: max(1, np.count_nonzero(shares <= 1))]

    def record(self, influence: Real, view: View) -> None:
        """A user's priority does not change while it cannot be chosen."""
        eligible, recent = view.present & view.reachable, self.context.state["influence"]
        recent += eligible * (influence - recent) / MEMORY_ROUNDS


POLICIES = Registry[Callable[[Scenario], Policy]](
    "scheduler", {"coverage": Coverage, "paper": Policy}, Policy
)


@dataclass(frozen=True)
class Selection:
    """A policy's answer."""

    priority: Real
    """By user; 0 for one who may not send."""
    binding: bool = False
    """Whether all the others must send."""


def selection_of(policy: Policy, view: View) -> Selection:
    """Those who are absent are left out."""
    answer, users = policy.priority(view), len(view.present)
    if isinstance(answer, Set) and answer <= set(range(users)):
        return Selection(np.isin(np.arange(users), list(answer)) * 1.0 * view.present, binding=True)
    weights = np.asarray(answer)
    numeric = weights.shape == (users,) and weights.dtype.kind in "biuf"
    if not (numeric and np.all((weights >= 0) & np.isfinite(weights))):
        raise RunFailed(
            f"scheduler gave {answer!r} in round {view.round}. It must give a set of "
            f"users from 0 to {users - 1}, or {users} finite weights that are not negative."
        )
    if users > 2 and weights.dtype.kind in "iu" and set(weights.tolist()) == set(range(users)):
        raise RunFailed(
            f"scheduler gave {answer!r} in round {view.round}, which could be users or their "
            "weights. Return users as a set, and weights as floats."
        )
    return Selection(weights.astype(float) * view.present)
