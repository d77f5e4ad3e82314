"""Powers and device selection for fixed gains. Gains are SNRs at the whole power."""

import math

import numpy as np
from numba import njit

from airfed.common.arrays import Real

AUDIBLE = 1e-100
"""Below this SNR a device is dead; its square would leave the range of doubles."""


@njit(cache=True)
def _lambert_of_exp(z: float) -> float:
    """The w for which w + log(w) = z."""
    if z < -30:
        return math.exp(z)
    w = math.log1p(math.exp(z)) if z < 2 else z - math.log(z)
    for _ in range(20):
        last, w = w, w * (1 + z - math.log(w)) / (1 + w)
        if abs(w - last) < 1e-6 * w:
            break
    return w


@njit(cache=True)
def fill(gains: Real, priority: Real) -> tuple[float, Real]:
    """The largest sum of priority x erf(sqrt(share x gain)), and the shares that reach it.

    At the optimum 2 share gain = W(c (priority gain)^2), with c set by the budget.
    """
    count = len(gains)
    shares, offsets = np.empty(count), np.empty(count)
    weak_limit = 0.0
    for k in range(count):
        offsets[k] = 2 * math.log(priority[k] * max(gains[k], AUDIBLE))
        weak_limit += priority[k] ** 2 * max(gains[k], AUDIBLE) / 2
    # This log(c) is right for weak links and too low for strong ones.
    level, total = -math.log(weak_limit), 1.0
    low, high = level, math.inf
    for _ in range(200):
        total = slope = 0.0
        for k in range(count):
            w = _lambert_of_exp(level + offsets[k])
            shares[k] = w / (2 * max(gains[k], AUDIBLE))
            total += shares[k]
            slope += shares[k] / (1 + w)
        if abs(total - 1) < 1e-7:
            break
        low, high = (level, high) if total < 1 else (low, level)
        level -= total * math.log(total) / slope
        if not low < level < high:
            level = (low + high) / 2
    value = 0.0
    for k in range(count):
        shares[k] /= total
        value += priority[k] * math.erf(math.sqrt(shares[k] * gains[k]))
    return value, shares


@njit(cache=True)
def merit(gains: Real, priority: Real, senders: int) -> Real:
    """Rises with what each device adds to the objective if `senders` share the power equally."""
    merits = np.empty(len(gains))
    for k in range(len(gains)):
        amplitude = math.sqrt(gains[k] / senders)
        # The second term orders links so strong that erf is 1 for all of them.
        merits[k] = priority[k] * (math.erf(amplitude) + 1e-12 * math.log1p(amplitude))
    return merits


def select(gains: Real, priority: Real) -> tuple[float, Real]:
    """The best sum / sqrt(senders) over the sets of devices, and its shares; 0 for the idle.

    With equal priorities the best set is a prefix of the sorted gains, so this is exact.
    """
    best, shares = 0.0, np.zeros(len(gains))
    for senders in range(1, np.count_nonzero(priority * (gains > AUDIBLE)) + 1):
        chosen = np.argsort(-merit(gains, priority, senders), kind="stable")[:senders]
        value, filled = fill(gains[chosen], priority[chosen])
        if value / math.sqrt(senders) > best:
            best, shares = value / math.sqrt(senders), np.zeros(len(gains))
            shares[chosen] = filled
    return best, shares
