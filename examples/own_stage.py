"""An update stage: `uplink.stages = ["own_stage:GaussianNoise"]`."""

from airfed.client.stages import Stage


class GaussianNoise(Stage):
    """Adds noise to the clipped update. It follows the seed, so it gives no privacy."""

    def __init__(self, scenario, *, deviation=0.01):
        super().__init__(scenario)
        self.deviation = deviation

    def apply(self, update):
        return update + self.context.rng.normal(0, self.deviation, len(update))
