"""Priorities that keep every user's data in the model.

(P) assumes that any device's data can stand in for any other's, and so never chooses the far
ones. Here a user's priority rises as its recent influence on the model falls behind.
"""

import math
import os

import numpy as np

from airfed.common.arrays import Arrays, Mask, Real

MEMORY_ROUNDS = float(os.environ.get("X_MEM", 10))
FAIRNESS = float(os.environ.get("X_FAIR", 2))
MAX_PRIORITY = float(os.environ.get("X_CAP", 6))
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
        return lag**FAIRNESS

    def record(self, reliability: Real, eligible: Mask) -> None:
        """Count a round. The standing of a user who could not be chosen is frozen."""
        influence = reliability / math.sqrt(max(1, np.count_nonzero(reliability)))
        self._influence += eligible * (influence - self._influence) / MEMORY_ROUNDS

    def state(self) -> Arrays:
        return {"influence": self._influence}

    def restore(self, state: Arrays) -> None:
        self._influence = state["influence"]
