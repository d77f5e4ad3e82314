"""The default trainer."""

from collections.abc import Callable

from airfed.client.training.base import Trainer
from airfed.common.arrays import Arrays, Real


class MeanGradient(Trainer):
    """The mean gradient of `training.local_steps` batches, with a step of SGD after each."""

    def update(self, weights: Real, gradient: Callable[[Real], Real], side: Arrays) -> Real:
        training = self.scenario.training
        total = last = gradient(weights)
        for _ in range(training.local_steps - 1):
            last = gradient(weights := weights - training.local_step * last)
            total = total + last
        return total / training.local_steps if training.local_steps > 1 else total
