"""Priorities that keep every user's data in the model.

(P) assumes that any device's data can stand in for any other's, and so never chooses the far
ones. Here a user's priority rises as its recent influence on the model falls behind.
"""

import math

import numpy as np

from airfed.common.arrays import Arrays, Mask, Real

MEMORY_ROUNDS = 10
FAIRNESS = 4
"""A user with half another's influence gets 2 to this power times its priority."""
MAX_PRIORITY = 10
"""The cap keeps a very weak user from draining the others' power."""
MIN_RELIABILITY = 0.1
"""A user below this, with all the power and the RIS to itself, would only add noise."""


class Coverage:
    """Follows each user's influence: its link's reliability over the root of the sender count."""

    def __init__(self, users: int) -> None:
        self._influence = np.full(users, 1 / math.sqrt(users))

    def priority(self, eligible: Mask) -> Real:
        """From 1 for the best served to `MAX_PRIORITY`; 0 for those not eligible."""
        lead = self._influence.max(where=eligible, initial=0)
        floor = lead * MAX_PRIORITY ** (-1 / FAIRNESS)
        lag = np.divide(
            lead, np.maximum(self._influence, floor), where=eligible, out=np.zeros(len(eligible))
        )
        priority: Real = lag**FAIRNESS
        return priority

    def record(self, reliability: Real, eligible: Mask) -> None:
        """Count a round. The standing of a user who could not be chosen is frozen."""
        influence = reliability / math.sqrt(np.count_nonzero(reliability) or 1)
        self._influence += eligible * (influence - self._influence) / MEMORY_ROUNDS

    def state(self) -> Arrays:
        return {"influence": self._influence}

    def restore(self, state: Arrays) -> None:
        self._influence = state["influence"]
