"""Who is worth hearing. A policy gives priorities, and the optimizer settles all the rest."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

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
"""A user with half another's influence gets 2 to this power times its priority."""
MAX_PRIORITY = 10
"""The cap keeps a very weak user from draining the others' power."""


@dataclass(frozen=True)
class View:
    """What the base station knows before a round. Arrays are by user."""

    round: int
    present: Mask
    reachable: Mask
    """False where all the power and the whole RIS would still give little but noise."""
    samples: Index
    heard: Index
    """The rounds so far in which the user's update arrived."""
    reports: Mapping[int, Report]
    """On this round's gradients, if the policy `needs_reports`."""
    channels: UplinkChannels | None = None
    """The estimate; None, with `best_snr`, where there is no radio link."""
    best_snr: Real | None = None
    """With all the power, the best sub-band and the RIS to itself."""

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
        """A `set` of the users who may be chosen, or a weight of 0 or more for each user."""
        return view.present

    def record(self, influence: Real, view: View) -> None:
        """Learn each user's share in the round's step: 0 if unheard, 1 if alone and clear."""


class Coverage(Policy):
    """Keeps every user's data in the model: its priority rises as its influence falls behind."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        users = scenario.user_count
        self.context.state["influence"] = np.full(users, 1 / math.sqrt(users))

    def priority(self, view: View) -> Real:
        eligible, influence = view.present & view.reachable, self.context.state["influence"]
        lead = influence.max(where=eligible, initial=0) or 1.0
        lag = lead / np.maximum(influence, lead * MAX_PRIORITY ** (-1 / FAIRNESS))
        priority: Real = eligible * lag**FAIRNESS
        return priority

    def record(self, influence: Real, view: View) -> None:
        """A user's priority does not change while it cannot be chosen."""
        eligible, recent = view.present & view.reachable, self.context.state["influence"]
        recent += eligible * (influence - recent) / MEMORY_ROUNDS


POLICIES = Registry[Callable[[Scenario], Policy]](
    "scheduler", {"coverage": Coverage, "paper": Policy}, Policy
)


def priorities(policy: Policy, view: View) -> Real:
    """The policy's answer as weights, with 0 for the absent."""
    answer, users = policy.priority(view), len(view.present)
    if isinstance(answer, set | frozenset) and answer <= set(range(users)):
        answer = np.isin(np.arange(users), list(answer))
    weights = np.asarray(answer)
    if weights.shape != (users,) or not np.all((weights >= 0) & np.isfinite(weights)):
        raise RunFailed(
            f"scheduler gave {answer!r} in round {view.round}. It must give a set of "
            f"users from 0 to {users - 1}, or {users} finite weights that are not negative."
        )
    if users > 2 and weights.dtype.kind in "iu" and set(weights.tolist()) == set(range(users)):
        raise RunFailed(
            f"scheduler gave {answer!r} in round {view.round}, which could be users or their "
            "weights. Return users as a set, and weights as floats."
        )
    masked: Real = weights.astype(float) * view.present
    return masked
