"""The base station's side of a round. `Exchange.play_round` lists its steps."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from flwr.app import ArrayRecord, Message, RecordDict
from flwr.serverapp import Grid

from airfed.common.arrays import Arrays, Mask, Real, bits_of, nest, part_of
from airfed.common.errors import Diverged, RunFailed
from airfed.common.link import Link, Signal
from airfed.common.plugins import is_plugin
from airfed.common.protocol import messages
from airfed.common.protocol.messages import Broadcast, UplinkGrant, put
from airfed.common.protocol.records import flatten, to_record, unflatten
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.tasks.base import Task
from airfed.server.federation.costs import CommunicationCosts
from airfed.server.federation.federation import Federation
from airfed.server.federation.replies import check_plausible, read_arrays, read_signal
from airfed.server.policies import POLICIES, View
from airfed.server.rule import RoundFacts, Rule
from airfed.server.scheduler import RadioScheduler, Schedule, Scheduler


@dataclass(frozen=True)
class RoundResult:
    arrays: ArrayRecord | None
    """The new model; None if nothing arrived."""
    metrics: dict[str, float]


Round: TypeAlias = Generator[list[Message], Iterable[Message], RoundResult]
"""It yields the messages for the users, and is sent their replies."""


class Exchange:
    """Runs the rounds of one rule over the scenario's link."""

    def __init__(
        self,
        scenario: Scenario,
        rule: Rule,
        identically_distributed: bool,
        task: Task | None = None,
    ) -> None:
        self.scenario, self.rule = scenario, rule
        self.link = Link.from_settings(scenario.uplink, scenario.options)
        self.costs = CommunicationCosts(scenario, channel := self.link.channel)
        self.federation = Federation(scenario, self.costs, task)
        suited = "paper" if identically_distributed else "coverage"
        name = suited if scenario.scheduler == "auto" else scenario.scheduler
        policy = POLICIES.configured(name, scenario.options)(scenario)
        self.scheduler = (
            RadioScheduler(policy, scenario, channel)
            if channel.needs_radio
            else Scheduler(policy, scenario)
        )

    def play_round(
        self, round_: int, arrays: ArrayRecord, grid: Grid, mask: Mask | None = None
    ) -> Round:
        """`mask` marks the weights that take part, if the model leaves some out in each round."""
        mask = mask if self._sends_partial_updates else None
        view = self.scheduler.estimate_csi(self._view(round_, arrays, grid))
        priority = self.scheduler.prioritize(view)
        schedule = self.scheduler.allocate(view, priority)
        self.rule.begin(round_, self._facts(schedule))

        replies = yield self._grants(schedule, arrays, masked=mask is not None)

        weights = flatten(arrays)
        length = len(weights) if mask is None else int(mask.sum())
        signals, buffers = self._collect(schedule, replies, length)
        received = self._receive(schedule, signals)
        metrics = self._account(schedule, signals)
        if not received:
            return RoundResult(None, metrics)
        updates = {user: self._decode(user, round_, one, mask) for user, one in received.items()}
        outcome = self.rule.step(round_, weights, updates)
        weights = self._broadcast(weights, outcome, buffers, length)
        return RoundResult(unflatten(weights, arrays), metrics)

    def state(self) -> Arrays:
        return nest(**{name: owner.state() for name, owner in self._owners().items()})

    def restore(self, state: Arrays) -> None:
        for name, owner in self._owners().items():
            if own := part_of(state, name):
                owner.restore(own)

    def _owners(self) -> dict[str, Any]:
        owners = {"replicas": self.federation.replicas, "scheduler": self.scheduler}
        return owners | {"costs": self.costs, "rule": self.rule} | self.link.parts

    @property
    def _sends_partial_updates(self) -> bool:
        """A part that remembers an update must see the same entries in every round."""
        uplink = self.scenario.uplink
        may_remember = uplink.error_feedback or uplink.stages or is_plugin(uplink.encoder)
        return self.rule.takes_partial_gradients and not may_remember

    def _view(self, round_: int, arrays: ArrayRecord, grid: Grid) -> View:
        federation, everyone = self.federation, np.ones(self.scenario.user_count, bool)
        federation.members.admit(grid, self.scenario.faults.round_s)
        needed = self.scheduler.policy.needs_reports
        reports = federation.reports(round_, arrays, grid) if needed else {}
        present, samples = federation.members.presence()
        return View(round_, present, everyone, samples, self.costs.heard, reports)

    def _facts(self, schedule: Schedule) -> RoundFacts:
        channel = self.link.channel
        links = {user: link.as_estimated() for user, link in schedule.links.items()}
        digital = channel.needs_radio and not channel.superposes
        return RoundFacts(
            self.federation.replicas.latest.steps,
            {user: int(schedule.view.samples[user]) for user in links},
            links,
            {
                user: 1 - 2 * channel.modulation.ber(links[user]) if digital else 1.0
                for user in links
            },
            channel.superposes,
        )

    def _grants(self, schedule: Schedule, arrays: ArrayRecord, *, masked: bool) -> list[Message]:
        contents = self.federation.downlink(arrays)
        side = {name: np.asarray(one) for name, one in self.rule.side_information().items()}
        self.costs.totals.downlink_side_bits += bits_of(side) * bool(schedule.links)
        record = to_record(side)
        for user, content in contents.items():
            link = schedule.links.get(user)
            put(content, UplinkGrant(schedule.view.round, link.fields() if link else None, masked))
            if link and side:
                content[messages.SIDE] = record
        return self.federation.members.address(contents, messages.TRAIN)

    def _collect(
        self, schedule: Schedule, replies: Iterable[Message], length: int
    ) -> tuple[dict[int, Signal], dict[int, Arrays]]:
        """By sender: its signal, and the model's buffers that it has changed."""
        round_, expected = schedule.view.round, self.federation.replicas.buffers

        def parse(user: int, content: RecordDict) -> tuple[Signal, Arrays] | None:
            if user not in schedule.links:
                return None
            signal = read_signal(content, round_, length, self.link.encoder)
            check_plausible(signal, self.scenario, schedule.links[user])
            return signal, read_arrays(content.get(messages.BUFFERS), expected)

        answers = self.federation.collect(round_, replies, parse)
        sent = {user: answer for user, answer in answers.items() if answer}
        return {user: sent[user][0] for user in sent}, {user: sent[user][1] for user in sent}

    def _receive(self, schedule: Schedule, signals: Mapping[int, Signal]) -> Mapping[int, Signal]:
        seed, round_, channel = self.scenario.seed, schedule.view.round, self.link.channel
        channel.enter(seed, "channel", None, round_)
        rng = stream(seed, "receiver", 0, round_)
        return channel.receive(signals, schedule.links, rng) if signals else {}

    def _account(self, schedule: Schedule, signals: Mapping[int, Signal]) -> dict[str, float]:
        """Tell the policy and the account what arrived."""
        reliability = np.array([self.rule.reliability(user) for user in signals])
        weights = self.rule.aggregation_weights(reliability)
        influence = np.zeros(self.scenario.user_count)
        influence[list(signals)] = weights * reliability / (np.linalg.norm(weights) or 1)
        self.scheduler.policy.record(influence, schedule.view)
        return self.costs.count_uplink(schedule, signals)

    def _decode(self, user: int, round_: int, signal: Signal, mask: Mask | None) -> Real:
        self.link.encoder.enter(self.scenario.seed, "encoder", None if user < 0 else user, round_)
        values = self.link.decode(signal)
        if mask is None:
            return values
        (update := np.zeros(len(mask), values.dtype))[mask] = values
        return update

    def _broadcast(
        self, weights: Real, outcome: Real | Broadcast, buffers: Mapping[int, Arrays], length: int
    ) -> Real:
        """The new weights. They, or the vote, reach each user with its next message."""
        if isinstance(outcome, Broadcast):
            broadcast, weights = outcome, outcome.apply(weights)
        elif isinstance(outcome, np.ndarray) and outcome.shape == weights.shape:
            broadcast, weights = Broadcast(self.rule.facts.steps + 1), outcome.astype(np.float32)
        else:
            raise RunFailed(
                f"The step of strategy must return a NumPy array of {len(weights)} weights."
            )
        if not np.isfinite(weights).all():
            raise Diverged("the weights are no longer finite")
        self.costs.totals.buffer_bits += self.federation.replicas.advance(broadcast, buffers)
        self.costs.count_downlink(length, vote=broadcast.vote is not None)
        return weights


def finish(round_: Round, replies: Iterable[Message]) -> RoundResult:
    """Play a round that has yielded its messages to its end."""
    try:
        round_.send(replies)
    except StopIteration as end:
        result: RoundResult = end.value
    return result
