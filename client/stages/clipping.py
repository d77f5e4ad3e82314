"""Clipping by norm."""

from airfed.client.stages.base import Stage
from airfed.common.arrays import Real
from airfed.common.link.signal import euclidean_norm


class Clipping(Stage):
    """Shortens an update to `training.clip_norm`."""

    def apply(self, update: Real) -> Real:
        limit = self.scenario.training.clip_norm
        return update * (limit / norm) if 0 < limit < (norm := euclidean_norm(update)) else update
