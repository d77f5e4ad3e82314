"""Theorems 1 and 2 of the one-bit paper: how fast the majority vote converges.

Both assume identically distributed data, a batch of rounds / gamma samples, and a step of
1 / sqrt(smoothness x batch). A reliability is 1 - 2 BER, the paper's Xi.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ScalingFactors:
    """Each is infinite where the theorem says nothing."""

    a: float
    """As printed: 1 / (1 - sqrt(b^2 - 1/K)), with K all devices."""
    a_tight: float
    """From the first line of the paper's (44), which has the senders in place of K."""
    b: float
    """sqrt(senders) / sum(reliabilities)."""


@dataclass(frozen=True)
class Learning:
    """The constants of the paper's Assumptions 1 to 3, and the length of the run."""

    rounds: int
    smoothness: float
    """The sum of the coordinates' Lipschitz constants, |L|_1."""
    deviation: float
    """The sum of the coordinates' gradient deviations for one sample, |sigma|_1."""
    loss_gap: float
    """The first loss less the least possible."""
    gamma: float = 1.0
    """Rounds over batch size."""

    def bound(self, a: float, b: float) -> float:
        """On the expected l1 norm of the gradient, averaged over the rounds."""
        descent = math.sqrt(self.smoothness / self.gamma) * (self.loss_gap + self.gamma / 2)
        bias = 2 * b * math.sqrt(self.gamma) * self.deviation
        return a * (descent + bias) / math.sqrt(self.rounds) if a < math.inf else math.inf


def scaling_factors(reliabilities: ArrayLike, devices: int) -> ScalingFactors:
    """Theorem 2's factors, from the reliabilities of the senders alone, out of `devices`."""
    senders = np.asarray(reliabilities, float)
    if not (total := float(senders.sum())) > 0:
        return ScalingFactors(math.inf, math.inf, math.inf)
    b = math.sqrt(senders.size) / total
    # Written so that the root's argument is exactly 0 without errors.
    roots = (
        b * math.sqrt(max(0, 1 - total * total / (senders.size * count)))
        for count in (devices, senders.size)
    )
    a, a_tight = (1 / (1 - root) if root < 1 else math.inf for root in roots)
    return ScalingFactors(a, a_tight, b)


def error_free_bound(learning: Learning, senders: int) -> float:
    """Theorem 1."""
    return learning.bound(1, 1 / math.sqrt(senders))


def fading_bound(
    learning: Learning, reliabilities: ArrayLike, devices: int, *, tight: bool = False
) -> float:
    """Theorem 2, as printed or in its tighter form."""
    factors = scaling_factors(reliabilities, devices)
    return learning.bound(factors.a_tight if tight else factors.a, factors.b)
