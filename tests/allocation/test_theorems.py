"""Theorems 1 and 2, against hand-worked values and against signSGD on a quadratic."""

import math

import numpy as np
import pytest

from airfed.server.allocation.theorems import (
    Learning,
    error_free_bound,
    fading_bound,
    scaling_factors,
)


def test_factors_worked_by_hand():
    factors = scaling_factors([0.8, 0.8, 0.8, 0.8], devices=10)
    assert factors.b == pytest.approx(0.625)
    assert factors.a == pytest.approx(1 / (1 - math.sqrt(0.625**2 - 1 / 10)))
    assert factors.a_tight == pytest.approx(1.6)


def test_theorem_2_is_theorem_1_without_errors():
    learning = Learning(rounds=100, smoothness=4, deviation=3, loss_gap=1.5, gamma=1)
    assert error_free_bound(learning, 9) == pytest.approx((2 * 2 + 2) / 10)
    assert fading_bound(learning, np.ones(9), 9) == error_free_bound(learning, 9)
    assert fading_bound(learning, np.ones(9), 11, tight=True) == error_free_bound(learning, 9)
    assert fading_bound(learning, np.ones(9), 11) > error_free_bound(learning, 9)


def test_a_vacuous_theorem_gives_infinity():
    weak = scaling_factors([0.75], devices=11)
    assert (weak.a, weak.b) == (math.inf, pytest.approx(4 / 3))
    assert weak.a_tight < math.inf
    assert fading_bound(Learning(10, 1, 0, 1), [], 11) == math.inf


def test_the_bound_holds_for_a_noisy_vote_on_a_quadratic():
    rng, size, rounds = np.random.default_rng(0), 20, 400
    reliabilities = np.array([0.9, 0.7, 0.5, 0.8, 0.6])
    weights, norms = np.full(size, 1.0), []
    for _ in range(rounds):
        norms.append(np.abs(weights).sum())
        signs = np.sign(weights + rng.normal(size=(5, size)) / math.sqrt(rounds))
        kept = np.where(rng.random((5, size)) < (1 + reliabilities[:, None]) / 2, 1, -1)
        weights -= np.sign((signs * kept).sum(0)) / math.sqrt(size * rounds)
    learning = Learning(rounds, smoothness=size, deviation=size, loss_gap=size / 2)
    bound = fading_bound(learning, reliabilities, 8, tight=True)
    assert bound / 4 < np.mean(norms) < bound < fading_bound(learning, reliabilities, 8)
