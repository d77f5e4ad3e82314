"""An aggregation rule: `strategy = "own_rule:MedianRule"`."""

import numpy as np

from airfed.server.strategies import WirelessStrategy


class MedianRule(WirelessStrategy):
    """Steps along the sign of the median, which no single bad link can move far."""

    def step(self, round_, weights, gradients):
        """`gradients` holds, by user, what the base station decoded. Returns the next weights."""
        median = np.median(list(gradients.values()), axis=0)
        return weights - self.step_size(round_) * np.sign(median)
