"""A local trainer with control variates, and the rule that goes with it.

`training.method = "own_trainer:Corrected"` and `strategy = "own_trainer:SharedVariate"`.
"""

import numpy as np

from airfed.client.training import Trainer
from airfed.server.strategies import WirelessStrategy


class Corrected(Trainer):
    """Local steps that swap the user's own drift for the mean of all users', as in SCAFFOLD."""

    def __init__(self, scenario, *, steps=5):
        super().__init__(scenario)
        self.steps = steps

    def update(self, weights, gradient, side):
        correction = side.get("variate", 0) - self.context.state.get("variate", 0)
        gradients = []
        for _ in range(self.steps):
            gradients.append(gradient(weights))
            weights = weights - self.scenario.training.local_step * (gradients[-1] + correction)
        self.context.state["variate"] = np.mean(gradients, 0)
        return self.context.state["variate"]


class SharedVariate(WirelessStrategy):
    """Steps against the mean update, which is also the next round's shared variate."""

    def step(self, round_, weights, gradients):
        self.context.state["variate"] = mean = np.mean(list(gradients.values()), 0, np.float32)
        return weights - self.step_size(round_) * mean

    def side_information(self):
        return self.context.state
