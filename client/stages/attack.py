"""A user who attacks the training."""

from airfed.client.stages.base import Stage
from airfed.common.arrays import Real
from airfed.common.link.signal import root_mean_square


class Attacker(Stage):
    """Puts the false update of the `attack` table in the place of the true one."""

    def apply(self, update: Real) -> Real:
        attack = self.scenario.attack
        if self.context.user not in attack.attackers(self.scenario.user_count):
            return update
        if attack.kind == "noise":
            return self.context.rng.normal(
                0, attack.strength * root_mean_square(update), len(update)
            )
        return -attack.strength * update
