"""signSGD with a majority vote: one bit a weight, up and down."""

from collections.abc import Mapping

import numpy as np

from airfed.common.arrays import Real
from airfed.common.errors import BadInput
from airfed.common.link.encoders import pack_signs
from airfed.common.protocol.messages import Broadcast
from airfed.common.scenario import Scenario
from airfed.server.strategies.base import WirelessStrategy


class MajorityVote(WirelessStrategy):
    """Each weight moves against the majority of the users' signs.

    Equations (4) and (5) of the one-bit paper. An erased sign abstains; a tie tosses a coin.
    """

    def __init__(self, scenario: Scenario, identically_distributed: bool = True) -> None:
        if scenario.uplink.bits != 1:
            raise BadInput(
                f"uplink.bits is {scenario.uplink.bits}, but strategy = vote sends signs. "
                "Set uplink.bits to 1, or strategy to average."
            )
        if not scenario.downlink.exact:
            raise BadInput(
                "downlink.bits and downlink.channel act on weights, and strategy = vote sends "
                "none down. Leave them out, or set strategy to average."
            )
        super().__init__(scenario, identically_distributed)

    def aggregation_weights(self, reliability: Real) -> Real:
        return (
            np.ones_like(reliability) if self._kind == "majority" else self._evidence(reliability)
        )

    def step(self, round_: int, weights: Real, gradients: Mapping[int, Real]) -> Broadcast:
        vote = pack_signs(self.tally(gradients), self.context.stream("ties"))
        return Broadcast(self.facts.steps + 1, vote.tobytes(), self.step_size(round_))

    def tally(self, signs: Mapping[int, Real]) -> Real:
        total = np.zeros_like(next(iter(signs.values())))
        for user, ballot in signs.items():
            if self._kind == "weighted":
                total += ballot * float(self._evidence(np.array(self.reliability(user))))
            else:
                total += self._evidence(ballot) if self._kind == "soft" else ballot
        return total

    @property
    def _kind(self) -> str:
        """Over the air, the votes are added before the base station can weigh them."""
        return "majority" if self.facts.superposed else self.scenario.uplink.vote

    def _evidence(self, expected_sign: Real) -> Real:
        """Half the log-likelihood ratio of the true sign, from the mean of the sent one."""
        honesty = 1 - 2 * self.scenario.uplink.sign_error
        evidence: Real = np.arctanh(honesty * expected_sign.clip(-1, 1))
        return evidence
