"""The radio alone, for notebooks: one draw of the cell, a plan for it, and its link."""

from collections import defaultdict
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airfed.common import plugins
from airfed.common.arrays import Real
from airfed.common.errors import BadInput
from airfed.common.link import Link
from airfed.common.scenario import load_scenario
from airfed.common.scenario.unused import refuse_unused, unused_keys
from airfed.common.seeding import stream
from airfed.server.allocation import Plan
from airfed.server.policies import Policy, View, selection_of
from airfed.server.scheduler import RadioScheduler


class Cell:
    """The uplink of a preset or a scenario file, changed by `settings`, as in its first round."""

    def __init__(
        self, scenario: str | Path = "default", settings: Mapping[str, Any] | None = None
    ) -> None:
        plugins.forget()
        self.scenario = loaded = load_scenario(scenario, settings)
        self._link = Link.from_scenario(loaded)
        if not self._link.channel.needs_radio:
            raise BadInput(f"uplink.channel = {loaded.uplink.channel} has no cell. Use radio.")
        if loaded.uplink.stages or loaded.attack.share:
            raise BadInput("A Cell sends vectors as they are. Leave uplink.stages and attack out.")
        refuse_unused(settings or {}, [unused_keys(loaded)])
        self._scheduler = RadioScheduler(Policy(loaded), loaded, self._link.channel)
        self._view = self._scheduler.estimate_csi(View.of_everyone(1, loaded.user_count))
        assert self._view.channels is not None
        self.channels = self._view.channels
        """As the base station knows them."""
        self.positions_m = self._scheduler.medium.positions_m
        """(user, 3); None for the channels of a file."""
        self._senders: dict[int, Link] = defaultdict(lambda: Link.from_scenario(loaded))
        self._calls = 0

    def allocate(self, priority: Set[int] | ArrayLike | None = None) -> Plan:
        """The plan of `allocation.solver`, for a scheduler's answer: a set of users, or weights."""
        selection = selection_of(self._view.present if priority is None else priority, self._view)
        plan = self._scheduler.allocate(self._view, selection).plan
        assert plan is not None
        return plan

    def send(self, plan: Plan, vectors: Mapping[int, ArrayLike]) -> dict[int, Real]:
        """What the base station decodes when these users send. Each call is one more round."""
        if not isinstance(vectors, Mapping):
            raise BadInput("send takes a dict of vectors by user, such as {0: vector}.")
        link, links, signals = self._link, self._scheduler.links(plan), {}
        seed, self._calls = self.scenario.seed, self._calls + 1
        for user, vector in vectors.items():
            if user not in links:
                raise BadInput(
                    f"User {user} has no sub-band in this plan. Its senders are {sorted(links)}."
                )
            values = np.asarray(vector)
            if (
                values.ndim != 1
                or not values.size
                or np.iscomplexobj(values)
                or not np.isfinite(values).all()
            ):
                raise BadInput(f"User {user} must send a vector of finite real numbers.")
            sender = self._senders[user]
            for name, part in sender.parts.items():
                part.enter(seed, name, user, self._calls)
            signals[user] = sender.send(
                values.astype(np.float32), links[user], stream(seed, "uplink", user, self._calls)
            )
        decoded = {}
        link.channel.enter(seed, "channel", None, self._calls)
        rng = stream(seed, "receiver", 0, self._calls)
        for user, signal in link.receive(signals, links, rng).items():
            link.encoder.enter(seed, "encoder", None if user < 0 else user, self._calls)
            decoded[user] = link.decode(signal)
        return decoded
