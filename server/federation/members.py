"""Which Flower node is which user, and what each is known to hold."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from airfed.common.arrays import Index, Mask
from airfed.common.errors import BadInput, RunFailed
from airfed.common.protocol import messages
from airfed.common.protocol.messages import Greeting, Setup, read, records
from airfed.common.scenario import Scenario
from airfed.common.tasks.base import Description
from airfed.common.transport.service import printable
from airfed.common.version import VERSION
from airfed.server.federation.replies import read_description
from airfed.server.transport.admission import Admission, admission_of

log = logging.getLogger(__name__)

POLL_S = 0.1


def setup_records(scenario: Scenario) -> RecordDict:
    return records(Setup(scenario.model_dump_json(), VERSION))


@dataclass
class Member:
    node: int
    steps: int | None = None
    """The stamp of the replica that it has confirmed; None if it needs the whole model."""


class Members:
    """The users who have joined. One that fails to answer is dropped, and may join again."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.joined: dict[int, Member] = {}
        self.descriptions: dict[int, Description] = {}
        """Of every user who has ever joined."""
        self.samples: dict[int, int] = {}
        """Of each member's training data."""
        self.can_return = False
        """Whether the members are deployed devices, which can be put right during a run."""
        self._ignored: set[int] = set()
        """Nodes that are spare or refused. Each gets another chance if it leaves and returns."""
        self._refusals: dict[int, str] = {}
        self._gathering = False
        """Before round 1, a user who leaves is forgotten, and may return with other data."""

    def wait_for_all(self, grid: Grid) -> None:
        """Wait up to `faults.join_s`. After that a quorum is enough."""
        faults, users = self._scenario.faults, self._scenario.user_count
        deadline = time.monotonic() + faults.join_s
        self.can_return = admission_of(grid).devices_can_return
        tolerated = (1 - faults.quorum) * users * self.can_return
        self._announce()
        self._gathering = not self.descriptions
        while len(self.joined) < users and (left := deadline - time.monotonic()) > 0:
            self.admit(grid, left)
            if len(self._refusals) > tolerated:
                raise BadInput(f"A device cannot join: {min(self._refusals.values())}")
            time.sleep(POLL_S * (len(self.joined) < users))
        self._gathering = False
        if len(self.joined) < faults.quorum * users:
            raise RunFailed(
                f"Users {self._absent()} did not join within {faults.join_s:g} s (faults.join_s)."
                + admission_of(grid).advice
            )

    def admit(self, grid: Grid, timeout: float) -> None:
        """Forget the nodes that have gone, and greet the new ones."""
        nodes, before = set(grid.get_node_ids()), set(self.joined)
        self.joined = {user: one for user, one in self.joined.items() if one.node in nodes}
        self._ignored &= nodes
        if self._gathering:
            self.descriptions = {user: self.descriptions[user] for user in self.joined}
        known = {member.node for member in self.joined.values()}
        if strangers := nodes - known - self._ignored:
            asked = [
                Message(setup_records(self._scenario), node, messages.JOIN)
                for node in sorted(strangers)
            ]
            for reply in grid.send_and_receive(asked, timeout=timeout):
                self._consider(reply, admission_of(grid))
        if self.joined.keys() != before:
            self._announce()

    def address(self, contents: Mapping[int, RecordDict], kind: str) -> list[Message]:
        return [
            Message(content, self.joined[user].node, kind) for user, content in contents.items()
        ]

    def presence(self) -> tuple[Mask, Index]:
        """By user: whether it is a member now, and its number of samples."""
        present, samples = np.zeros(users := self._scenario.user_count, bool), np.zeros(users, int)
        present[list(self.joined)] = True
        samples[list(self.samples)] = list(self.samples.values())
        return present, samples

    def by_user(self, replies: Iterable[Message]) -> dict[int, Message]:
        """The members' replies, in the order of users whatever the order of arrival."""
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        members = sorted(self.joined.items())
        return {user: by_node[member.node] for user, member in members if member.node in by_node}

    def _absent(self) -> list[int]:
        return sorted(set(range(self._scenario.user_count)) - self.joined.keys())

    def _announce(self) -> None:
        log.info("Joined: %s. Awaited: %s.", sorted(self.joined), self._absent())

    def _consider(self, reply: Message, admission: Admission) -> None:
        node = reply.metadata.src_node_id
        try:
            self._greet(reply, admission)
            self._refusals.pop(node, None)
        except ValueError as error:
            crashed = reply.has_error() and reply.error.code != messages.BAD_INPUT
            reason, retry = printable(str(error)), crashed and admission.devices_can_return
            if not retry:
                self._refusals[node] = reason
            if not admission.dismiss(node, reason, retry=retry):
                self._ignored.add(node)

    def _greet(self, reply: Message, admission: Admission) -> None:
        if reply.has_error():
            raise ValueError(reply.error.reason)
        greeting, users = read(Greeting, reply.content), self._scenario.user_count
        admission.check_identity(node := reply.metadata.src_node_id, greeting.user)
        if 0 < greeting.nodes < users:
            raise ValueError(
                f"users is {users}, but Flower started {greeting.nodes} nodes. "
                f'Add --federation-config "num-supernodes={users}".'
            )
        if not 0 <= (user := greeting.user) < users:
            self._ignored.add(node)
            return
        try:
            description = read_description(greeting.description)
        except ValueError as error:
            raise ValueError(f"user {user}: {error}") from None
        if user in self.joined:
            raise ValueError(f"two nodes both claim to be user {user}.")
        if (before := self.descriptions.get(user, description)) != description:
            raise ValueError(
                f"the data of user {user} have changed since the run began with {before.origin}."
            )
        first, other = next(iter(self.descriptions.items()), (user, description))
        if other.shape != description.shape:
            raise ValueError(
                f"user {user} has samples of {description.shape}, but user {first}, who joined "
                f"before, has {other.shape}. Start again whichever of the two is wrong."
            )
        self.descriptions[user], self.samples[user] = description, description.samples
        self.joined[user] = Member(node)
