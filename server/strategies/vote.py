"""signSGD with a majority vote: one bit a weight, up and down."""

from collections.abc import Mapping

from airfed.common.arrays import Real
from airfed.common.errors import BadInput
from airfed.common.link.encoders import pack_signs
from airfed.common.messages import Broadcast
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.server.strategies.base import WirelessStrategy


class MajorityVote(WirelessStrategy):
    """Equations (4) and (5) of the one-bit paper. An erased sign abstains; a tie tosses a coin."""

    def __init__(self, scenario: Scenario, *, coverage: bool = False) -> None:
        if scenario.uplink.bits != 1:
            raise BadInput(
                f"uplink.bits is {scenario.uplink.bits}, but strategy = vote sends signs. "
                "Set uplink.bits to 1, or strategy to average."
            )
        super().__init__(scenario, coverage=coverage)

    def step(self, round_: int, weights: Real, gradients: Mapping[int, Real]) -> Broadcast:
        tally = sum(gradients.values(), 0 * weights)
        vote = pack_signs(tally, stream(self.scenario.seed, "ties", 0, round_))
        return Broadcast(self.steps + 1, vote.tobytes(), self.step_size(round_))
