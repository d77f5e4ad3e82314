"""A rule as a Flower strategy, so that it also serves in another's ServerApp."""

import logging
from collections.abc import Iterable
from functools import cached_property

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from airfed.common.protocol import messages
from airfed.common.scenario import Scenario
from airfed.common.tasks.base import add_sums
from airfed.server.exchange import Exchange, finish
from airfed.server.rule import Rule


class WirelessStrategy(Rule, Strategy):
    """A Flower strategy whose updates cross a wireless uplink. A subclass gives `step`."""

    def __init__(self, scenario: Scenario, identically_distributed: bool = True) -> None:
        """`identically_distributed` settles `scheduler = "auto"` where there is no task to ask."""
        super().__init__(scenario)
        self._identically_distributed = identically_distributed

    @cached_property
    def exchange(self) -> Exchange:
        return Exchange(self.scenario, self, self._identically_distributed)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not (members := self.exchange.federation.members).descriptions:
            members.wait_for_all(grid)
        self._open_round = self.exchange.play_round(server_round, arrays, grid)
        return next(self._open_round)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        result = finish(self._open_round, replies)
        return result.arrays, MetricRecord(dict(result.metrics))

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not self.scenario.validates(server_round):
            return []
        federation = self.exchange.federation
        return federation.members.address(federation.downlink(arrays), messages.VALIDATE)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """The users' validation sums, added up."""
        if not self.scenario.validates(server_round):
            return None
        sums = self.exchange.federation.collect_sums(server_round, replies)
        return MetricRecord(dict(add_sums(list(sums.values()))))

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> Uplink: %s", self.scenario.uplink)
