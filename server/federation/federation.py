"""The server's dealings with its users: what goes down to each, and which replies count."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from flwr.app import ArrayRecord, Message, RecordDict
from flwr.serverapp import Grid

from airfed.common.arrays import Arrays
from airfed.common.errors import Diverged, RunFailed
from airfed.common.protocol import messages
from airfed.common.protocol.records import flatten
from airfed.common.scenario import Scenario
from airfed.common.tasks.base import Sums
from airfed.server.federation.costs import CommunicationCosts
from airfed.server.federation.members import Members
from airfed.server.federation.replicas import Replicas, bits_of, read_like
from airfed.server.federation.replies import read_statistics, read_sums, validate_replies

Content = TypeVar("Content")


class Federation:
    """The users who have joined, and their replicas."""

    def __init__(self, scenario: Scenario, ledger: CommunicationCosts) -> None:
        self._scenario, self._ledger = scenario, ledger
        self.roster, self.replicas = Members(scenario), Replicas()
        self.score: Callable[[Sums], float] | None = None
        """The task's, if there is one: scores that it cannot read are refused."""
        self._arrays = ArrayRecord()

    @property
    def shape(self) -> list[int]:
        """Of the users' samples, once one has joined."""
        return next(iter(self.roster.descriptions.values())).shape

    def downlink(self, arrays: ArrayRecord) -> dict[int, RecordDict]:
        """For each member, what brings its replica to `arrays`."""
        held = {user: member.steps for user, member in self.roster.members.items()}
        contents, extra_bits = self.replicas.downlink(arrays, held)
        self._ledger.totals["sync_bits"] += extra_bits
        self._arrays = arrays
        return contents

    def collect(
        self,
        round_: int,
        replies: Iterable[Message],
        parse: Callable[[int, RecordDict], Content],
        *,
        synchronized: bool = True,
    ) -> dict[int, Content]:
        """The usable replies by user. The others go on record, and their users must rejoin.

        `synchronized` says that the messages held the `downlink`, which a reply then confirms.
        """
        users, quorum = self._scenario.user_count, self._scenario.faults.quorum
        usable, faults = validate_replies(self.roster.by_user(replies), parse)
        self._ledger.count_missing(round_, set(range(users)) - usable.keys())
        self.roster.members = {user: self.roster.members[user] for user in usable}
        for member in self.roster.members.values() if synchronized else ():
            member.steps = self.replicas.latest.steps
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
        """Scores by user. Error feedback that comes with them is kept for the checkpoint."""
        expected = {"after": np.zeros_like(flatten(self._arrays))}

        def parse(user: int, content: RecordDict) -> Sums:
            sums = read_sums(content, self.score)
            if memory := read_like(content.get(messages.MEMORY), expected):
                self.replicas.memories[str(user)] = memory["after"]
                self._ledger.totals["sync_bits"] += bits_of(memory)
            self._ledger.totals["evaluation_bits"] += 64 * len(sums)
            return sums

        return self.collect(round_, replies, parse)

    def pool(self, round_: int, grid: Grid, query: str) -> tuple[Arrays, int]:
        """The users' answers to a query, summed by name, and the bits that they took."""
        asked = self.roster.address({user: RecordDict() for user in self.roster.members}, query)
        replies = grid.send_and_receive(asked, timeout=self._scenario.faults.score_s)
        shares = self.collect(
            round_,
            replies,
            lambda _, content: read_statistics(content, self.shape),
            synchronized=False,
        )
        pooled: Arrays = {}
        for share in shares.values():
            pooled |= {name: pooled.get(name, 0) + array for name, array in share.items()}
        return pooled, sum(map(bits_of, shares.values()))
