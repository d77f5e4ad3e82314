"""What all wireless strategies share: scheduling, the downlink, and checking replies."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from airfed.common import messages
from airfed.common.arrays import Arrays, Real
from airfed.common.errors import Diverged, RunFailed
from airfed.common.link import Link, Signal
from airfed.common.messages import WEIGHTS, Broadcast, Order, records
from airfed.common.scenario import Scenario
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.common.seeding import stream
from airfed.common.tasks.base import Sums, add_sums
from airfed.server.checkpoint import nest, part_of
from airfed.server.ledger import Ledger
from airfed.server.replies import read_signal, read_sums, sift
from airfed.server.roster import Roster
from airfed.server.scheduler import RadioScheduler, Schedule, Scheduler

Content = TypeVar("Content")


class WirelessStrategy(Strategy):
    """A Flower strategy whose updates cross a wireless uplink. A subclass gives `step`."""

    def __init__(self, scenario: Scenario, *, coverage: bool = False) -> None:
        self.scenario, self.link = scenario, Link.from_settings(scenario.uplink)
        self.roster, self.ledger = Roster(scenario), Ledger(scenario, self.link)
        radio = self.link.channel.needs_radio
        self.scheduler = RadioScheduler(scenario, coverage=coverage) if radio else Scheduler()
        self.schedule = Schedule({})
        self._latest = Broadcast(steps=0)
        self._arrays = ArrayRecord()

    @abstractmethod
    def step(self, round_: int, weights: Real, gradients: Mapping[int, Real]) -> Real | Broadcast:
        """The next weights, or the vote that leads to them, from the gradients by user."""

    def step_size(self, round_: int) -> float:
        training, progress = self.scenario.training, (round_ - 1) / max(self.scenario.rounds - 1, 1)
        return float(training.step * (training.final_step / training.step) ** progress)

    @property
    def steps(self) -> int:
        return self._latest.steps

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not self.roster.descriptions:
            self.roster.wait_for_all(grid)
        self.roster.admit(grid, self.scenario.faults.round_s)
        self.schedule = self.scheduler.schedule(server_round, self.roster.members)
        contents = self.downlink(arrays)
        for user, content in contents.items():
            link = self.schedule.links.get(user)
            content.update(records(Order(server_round, link.amplitude if link else None)))
        return self.roster.address(contents, messages.TRAIN)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        weights = messages.flatten(self._arrays)

        def parse(user: int, content: RecordDict) -> Signal | None:
            if user not in self.schedule.links:
                return None
            return read_signal(content, server_round, len(weights), self.link.encoder)

        answers = self.collect(server_round, replies, parse)
        signals = {user: signal for user, signal in answers.items() if signal}
        self.scheduler.record(self.schedule, signals)
        self.ledger.count_round(self.schedule, signals, len(weights))
        metrics = MetricRecord({"senders": len(signals)})
        if not signals:
            return None, metrics
        if self.schedule.plan:
            links = [self.schedule.links[user] for user in signals]
            metrics["mean_ber"] = sum(link.ber for link in links) / len(links)
            metrics["objective"] = len(links) ** 0.5 / sum(1 - 2 * link.ber for link in links)

        rng = stream(self.scenario.seed, "receiver", 0, server_round)
        received = self.link.channel.receive(signals, rng)
        gradients = {user: self.link.encoder.decode(signal) for user, signal in received.items()}
        outcome = self.step(server_round, weights, gradients)
        if isinstance(outcome, Broadcast):
            self._latest, weights = outcome, outcome.apply(weights)
            self.ledger.count_downlink(len(weights), vote=True)
        else:
            self._latest, weights = Broadcast(self.steps + 1), outcome.astype(np.float32)
            self.ledger.count_downlink(len(weights), vote=False)
        if not np.isfinite(weights).all():
            raise Diverged("the weights are no longer finite")
        return messages.unflatten(weights, self._arrays), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not self.validates(server_round):
            return []
        return self.roster.address(self.downlink(arrays), messages.VALIDATE)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """The users' validation sums, added up."""
        if not self.validates(server_round):
            return None
        return MetricRecord(dict(add_sums(list(self.collect_sums(server_round, replies).values()))))

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> Uplink: %s", self.scenario.uplink)

    def validates(self, round_: int) -> bool:
        return round_ % self.scenario.evaluation.every == 0 or round_ == self.scenario.rounds

    def downlink(self, arrays: ArrayRecord) -> dict[int, RecordDict]:
        """For each member, the least that brings its replica to `arrays`."""
        self._arrays, contents = arrays, {}
        lags = {
            user: None if member.steps is None else self.steps - member.steps
            for user, member in self.roster.members.items()
        }
        for user, lag in lags.items():
            voted = lag == 1 and self._latest.vote is not None
            contents[user] = records(self._latest if voted else Broadcast(self.steps))
            if lag != 0 and not voted:
                contents[user][WEIGHTS] = arrays
        if not set(lags.values()) <= {0, 1}:
            self.ledger.totals["sync_bits"] += FLOAT_BITS * len(messages.flatten(arrays))
        return contents

    def collect(
        self, round_: int, replies: Iterable[Message], parse: Callable[[int, RecordDict], Content]
    ) -> dict[int, Content]:
        """The usable replies by user. The others go on record, and their users must rejoin."""
        users, quorum = self.scenario.user_count, self.scenario.faults.quorum
        usable, faults = sift(self.roster.by_user(replies), parse)
        self.ledger.count_missing(round_, set(range(users)) - usable.keys())
        self.roster.members = {user: self.roster.members[user] for user in usable}
        for member in self.roster.members.values():
            member.steps = self.steps
        if len(usable) >= quorum * users:
            return usable
        reasons = [f"user {user}: {fault.reason}" for user, fault in faults.items()]
        if faults and all(fault.code == messages.NOT_FINITE for fault in faults.values()):
            raise Diverged(reasons[0])
        raise RunFailed(
            f"Only {len(usable)} of {users} users answered in round {round_}, below "
            f"faults.quorum = {quorum:g} ({reasons[0] if reasons else 'the others were silent'})."
        )

    def collect_sums(self, round_: int, replies: Iterable[Message]) -> dict[int, Sums]:
        sums = self.collect(round_, replies, lambda user, content: read_sums(content))
        self.ledger.totals["evaluation_bits"] += 64 * sum(map(len, sums.values()))
        return sums

    def state(self) -> Arrays:
        own = {"steps": np.array(self.steps)}
        return nest(own=own, scheduler=self.scheduler.state(), ledger=self.ledger.state())

    def restore(self, state: Arrays) -> None:
        self._latest = Broadcast(part_of(state, "own")["steps"].item())
        self.scheduler.restore(part_of(state, "scheduler"))
        self.ledger.restore(part_of(state, "ledger"))
