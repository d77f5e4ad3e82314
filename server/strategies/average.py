"""Gradient averaging, with Adam or momentum at the server."""

from collections.abc import Mapping

import numpy as np

from airfed.common.arrays import Arrays, Real
from airfed.common.scenario import Scenario
from airfed.server.strategies.base import WirelessStrategy

SECOND_DECAY = 0.99


class GradientAveraging(WirelessStrategy):
    """Equation (14) of the estimation paper, which is `sgd` with no momentum."""

    takes_partial_gradients = True

    def __init__(self, scenario: Scenario, *, identically_distributed: bool = True) -> None:
        super().__init__(scenario, identically_distributed=identically_distributed)
        self._moments: Arrays = {"first": np.zeros(()), "second": np.zeros(())}

    def step(self, round_: int, weights: Real, gradients: Mapping[int, Real]) -> Real:
        mean = sum(gradients.values(), np.zeros(len(weights))) / len(gradients)
        return weights - self.step_size(round_) * self._direction(mean)

    def _direction(self, gradient: Real) -> Real:
        training, moments, steps = self.scenario.training, self._moments, self.steps + 1
        moments["first"] = training.momentum * moments["first"] + gradient
        if training.optimizer == "sgd":
            return moments["first"]
        moments["second"] = SECOND_DECAY * moments["second"] + gradient**2
        first = moments["first"] * (1 - training.momentum) / (1 - training.momentum**steps)
        spread = np.sqrt(moments["second"] * (1 - SECOND_DECAY) / (1 - SECOND_DECAY**steps))
        direction: Real = np.divide(first, spread, where=spread > 0, out=np.zeros_like(first))
        return direction

    def state(self) -> Arrays:
        return self._moments

    def restore(self, state: Arrays) -> None:
        self._moments = state
