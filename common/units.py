"""Decibels at the edges, linear units inside."""

import math


def from_db(decibels: float) -> float:
    return math.pow(10, decibels / 10)


def to_db(ratio: float) -> float:
    return 10 * math.log10(ratio)


def watts(dbm: float) -> float:
    return from_db(dbm - 30)
