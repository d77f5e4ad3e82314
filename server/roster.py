"""Which Flower node is which user, and what each is known to hold."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from pydantic import TypeAdapter

from airfed.common import messages
from airfed.common.errors import BadInput, RunFailed
from airfed.common.messages import Greeting, Setup, read, records
from airfed.common.scenario import Scenario
from airfed.common.tasks.base import Description
from airfed.common.version import VERSION

DESCRIPTION = TypeAdapter(Description)
POLL_S = 0.1


@dataclass
class Member:
    node: int
    steps: int | None = None
    """The stamp of the replica that it has confirmed; None if it needs the whole model."""


class Roster:
    """The users who have joined. One that fails to answer is dropped, and may join again."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.members: dict[int, Member] = {}
        self.descriptions: dict[int, Description] = {}
        """Of every user who has ever joined."""
        self._spare: set[int] = set()
        self._refusals: dict[int, str] = {}

    def wait_for_all(self, grid: Grid) -> None:
        """Wait up to `faults.join_s`. After that a quorum is enough."""
        faults, users = self._scenario.faults, self._scenario.user_count
        deadline = time.monotonic() + faults.join_s
        while len(self.members) < users and (left := deadline - time.monotonic()) > 0:
            self.admit(grid, left)
            if self._refusals:
                raise BadInput(f"A device cannot join: {min(self._refusals.values())}")
            time.sleep(POLL_S * (len(self.members) < users))
        if len(self.members) < faults.quorum * users:
            absent = sorted(set(range(users)) - set(self.members))
            raise RunFailed(
                f"Users {absent} did not join within {faults.join_s:g} s (faults.join_s)."
            )

    def admit(self, grid: Grid, timeout: float) -> None:
        """Forget the nodes that have gone, and greet the new ones."""
        nodes = set(grid.get_node_ids())
        self.members = {user: one for user, one in self.members.items() if one.node in nodes}
        known = {member.node for member in self.members.values()}
        if strangers := nodes - known - self._spare - self._refusals.keys():
            setup = Setup(self._scenario.model_dump_json(), VERSION)
            asked = [Message(records(setup), node, messages.JOIN) for node in sorted(strangers)]
            for reply in grid.send_and_receive(asked, timeout=timeout):
                try:
                    self._greet(reply)
                except ValueError as error:
                    self._refusals[reply.metadata.src_node_id] = str(error)

    def address(self, contents: Mapping[int, RecordDict], kind: str) -> list[Message]:
        return [
            Message(content, self.members[user].node, kind) for user, content in contents.items()
        ]

    def by_user(self, replies: Iterable[Message]) -> dict[int, Message]:
        """The members' replies, in the order of users whatever the order of arrival."""
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        members = sorted(self.members.items())
        return {user: by_node[member.node] for user, member in members if member.node in by_node}

    def _greet(self, reply: Message) -> None:
        if reply.has_error():
            raise ValueError(reply.error.reason)
        greeting, users = read(Greeting, reply.content), self._scenario.user_count
        if 0 < greeting.nodes < users:
            raise ValueError(
                f"users is {users}, but Flower started {greeting.nodes} nodes. "
                f'Add --federation-config "num-supernodes={users}".'
            )
        if not 0 <= (user := greeting.user) < users:
            self._spare.add(reply.metadata.src_node_id)
            return
        description = DESCRIPTION.validate_json(greeting.description)
        if user in self.members:
            raise ValueError(f"two nodes both claim to be user {user}.")
        if self.descriptions.get(user, description) != description:
            raise ValueError(f"the data of user {user} have changed since the run began.")
        if (
            other := next(iter(self.descriptions.values()), description)
        ).shape != description.shape:
            raise ValueError(
                f"user {user} has samples of {description.shape}, others {other.shape}."
            )
        self.descriptions[user] = description
        self.members[user] = Member(reply.metadata.src_node_id)
