"""What all wireless strategies share: a round's exchange over the scheduled uplink."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple
from typing import ClassVar, final

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from airfed.common.arrays import Arrays, Mask, Real
from airfed.common.errors import Diverged, RunFailed
from airfed.common.link import Link, LinkState, Signal
from airfed.common.protocol import messages
from airfed.common.protocol.messages import Broadcast, Report, UplinkGrant, put, read
from airfed.common.protocol.records import flatten, unflatten
from airfed.common.scenario import Scenario
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.common.seeding import stream
from airfed.common.tasks.base import add_sums
from airfed.server.allocation.theorems import scaling_factors
from airfed.server.federation.costs import CommunicationCosts
from airfed.server.federation.federation import Federation
from airfed.server.federation.replicas import Replicas, read_like
from airfed.server.federation.replies import check_plausible, read_signal
from airfed.server.policies import POLICIES, View
from airfed.server.scheduler import RadioScheduler, Schedule, Scheduler
from airfed.server.storage.checkpoint import nest, part_of

ROUND_METRICS = ("senders", "mean_ber", "factor_a", "factor_a_tight", "factor_b")


class WirelessStrategy(Strategy):
    """A Flower strategy whose updates cross a wireless uplink. A subclass gives `step`."""

    takes_partial_gradients: ClassVar[bool] = False
    """Whether a gradient of 0 means no change, so that dropped weights need not travel."""
    schedule: Schedule

    def __init__(self, scenario: Scenario, *, identically_distributed: bool = True) -> None:
        self.scenario, self.link = scenario, Link.from_settings(scenario.uplink)
        self.ledger = CommunicationCosts(scenario, self.link)
        self.federation = Federation(scenario, self.ledger)
        name, suited = (
            scenario.scheduler,
            "paper" if identically_distributed else "coverage",
        )
        policy = POLICIES[suited if name == "auto" else name](scenario)
        radio = self.link.channel.needs_radio
        self.scheduler = (
            RadioScheduler(policy, scenario, self.link.channel) if radio else Scheduler(policy)
        )
        self.mask_of: Callable[[int], Mask | None] = lambda round_: None
        self._mask: Mask | None = None
        self._arrays = ArrayRecord()

    @abstractmethod
    def step(self, round_: int, weights: Real, gradients: Mapping[int, Real]) -> Real | Broadcast:
        """The next weights, or the vote that leads to them, from the gradients by user."""

    def aggregation_weights(self, reliability: Real) -> Real:
        """The weight that `step` gives to links of these reliabilities."""
        return np.ones_like(reliability)

    def step_size(self, round_: int) -> float:
        training, progress = self.scenario.training, (round_ - 1) / max(self.scenario.rounds - 1, 1)
        assert training.final_step is not None
        if training.decay == "linear":
            return training.step + (training.final_step - training.step) * progress
        return float(training.step * (training.final_step / training.step) ** progress)

    @property
    def steps(self) -> int:
        return self.federation.replicas.latest.steps

    def reliability(self, user: int) -> float:
        """1 - 2 BER of a sender's link in this round, as the base station believes it."""
        channel = self.link.channel
        if channel.superposes or not channel.needs_radio:
            return 1.0
        return 1 - 2 * channel.modulation.ber(
            LinkState.known(self.schedule.links[user].estimated_amplitude)
        )

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        roster = self.federation.roster
        if not roster.descriptions:
            roster.wait_for_all(grid)
        roster.admit(grid, self.scenario.faults.round_s)
        self._arrays = arrays
        self.schedule = self.scheduler.schedule(self._view(server_round, grid))
        partial = self.takes_partial_gradients and not self.scenario.uplink.error_feedback
        self._mask = self.mask_of(server_round) if partial else None
        contents = self.federation.downlink(arrays)
        for user, content in contents.items():
            link = self.schedule.links.get(user)
            fields = list(vars(link).values()) if link else None
            put(content, UplinkGrant(server_round, fields, self._mask is not None))
        return roster.address(contents, messages.TRAIN)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        weights, replicas = flatten(self._arrays), self.federation.replicas
        size = len(weights) if self._mask is None else int(self._mask.sum())

        def parse(user: int, content: RecordDict) -> tuple[Signal, Arrays] | None:
            if user not in self.schedule.links:
                return None
            signal = read_signal(content, server_round, size, self.link.encoder)
            check_plausible(signal, self.scenario, self.schedule.links[user])
            return signal, read_like(content.get(messages.BUFFERS), replicas.buffers)

        answers = self.federation.collect(server_round, replies, parse)
        signals = {user: answer[0] for user, answer in answers.items() if answer}
        metrics = self._record(signals, size)
        if not signals:
            return None, metrics

        outcome = self.step(server_round, weights, self.receive(server_round, signals))
        if isinstance(outcome, Broadcast):
            broadcast, weights = outcome, outcome.apply(weights)
        elif isinstance(outcome, np.ndarray) and outcome.shape == weights.shape:
            broadcast, weights = Broadcast(self.steps + 1), outcome.astype(np.float32)
        else:
            raise RunFailed(
                f"The step of strategy must return a NumPy array of {len(weights)} weights."
            )
        if not np.isfinite(weights).all():
            raise Diverged("the weights are no longer finite")
        buffers = [answer[1] for answer in answers.values() if answer]
        self.ledger.totals["buffer_bits"] += replicas.advance(broadcast, buffers)
        self.ledger.count_downlink(size, vote=broadcast.vote is not None)
        return unflatten(weights, self._arrays), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not self.validates(server_round):
            return []
        return self.federation.roster.address(self.federation.downlink(arrays), messages.VALIDATE)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """The users' validation sums, added up."""
        if not self.validates(server_round):
            return None
        sums = self.federation.collect_sums(server_round, replies)
        return MetricRecord(dict(add_sums(list(sums.values()))))

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> Uplink: %s", self.scenario.uplink)

    def validates(self, round_: int) -> bool:
        return round_ % self.scenario.evaluation.every == 0 or round_ == self.scenario.rounds

    def state(self) -> Arrays:
        """What a subclass carries from round to round, for the checkpoint."""
        return {}

    def restore(self, state: Arrays) -> None:
        """Go on from `state`."""

    @final
    def whole_state(self) -> Arrays:
        return nest(**{name: owner.state() for name, owner in self._owners().items()})

    @final
    def restore_whole(self, state: Arrays) -> None:
        for name, owner in self._owners().items():
            owner.restore(part_of(state, name))

    def _owners(self) -> dict[str, "Replicas | Scheduler | CommunicationCosts | WirelessStrategy"]:
        replicas = self.federation.replicas
        return {
            "replicas": replicas,
            "scheduler": self.scheduler,
            "ledger": self.ledger,
            "rule": self,
        }

    def _view(self, round_: int, grid: Grid) -> View:
        federation, users = self.federation, self.scenario.user_count
        reports = {}
        if self.scheduler.policy.needs_reports:
            contents = federation.downlink(self._arrays)
            for content in contents.values():
                put(content, UplinkGrant(round_))
            asked = federation.roster.address(contents, messages.REPORT)
            replies = grid.send_and_receive(asked, timeout=self.scenario.faults.round_s)
            reports = federation.collect(round_, replies, lambda _, content: read(Report, content))
            self.ledger.totals["uplink_side_bits"] += 4 * FLOAT_BITS * len(reports)
        present, samples = np.zeros(users, bool), np.zeros(users, int)
        present[list(federation.roster.members)] = True
        for user, description in federation.roster.descriptions.items():
            samples[user] = description.samples
        return View(round_, present, np.ones(users, bool), samples, self.ledger.heard, reports)

    def _record(self, signals: Mapping[int, Signal], size: int) -> MetricRecord:
        """Tell the policy and the ledger what arrived."""
        reliability = np.array([self.reliability(user) for user in signals])
        influence, aggregation_weights = (
            np.zeros(self.scenario.user_count),
            self.aggregation_weights(reliability),
        )
        influence[list(signals)] = (
            aggregation_weights * reliability / (np.linalg.norm(aggregation_weights) or 1)
        )
        self.scheduler.policy.record(influence, self.schedule.view)
        metrics = MetricRecord({"senders": len(signals)})
        if rates := self.ledger.count_round(self.schedule, signals, size):
            factors = scaling_factors(1 - 2 * np.array(rates), self.scenario.user_count)
            metrics.update(
                zip(ROUND_METRICS[1:], map(float, [np.mean(rates), *astuple(factors)]), strict=True)
            )
        return metrics

    def receive(self, round_: int, signals: Mapping[int, Signal]) -> dict[int, Real]:
        """The gradients, by way of the channel's receiver half and the decoder."""
        rng = stream(self.scenario.seed, "receiver", 0, round_)
        received = self.link.channel.receive(signals, self.schedule.links, rng)
        gradients = {user: self.link.encoder.decode(signal) for user, signal in received.items()}
        if self._mask is not None:
            for user, kept in gradients.items():
                gradients[user] = np.zeros(len(self._mask), kept.dtype)
                gradients[user][self._mask] = kept
        return gradients
