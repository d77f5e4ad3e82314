"""The radio alone, for notebooks: one draw of the cell, a plan for it, and its link."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airfed.common import plugins
from airfed.common.arrays import Real
from airfed.common.errors import BadInput
from airfed.common.link import Link
from airfed.common.scenario import load_scenario
from airfed.common.seeding import stream
from airfed.server.allocation import Plan
from airfed.server.policies import Policy, Selection, View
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
        self._scheduler = RadioScheduler(Policy(loaded), loaded, self._link.channel)
        self._view = self._scheduler.estimate_csi(View.of_everyone(1, loaded.user_count))
        assert self._view.channels is not None
        self.channels = self._view.channels
        """As the base station knows them."""
        self.positions_m = self._scheduler.medium.positions_m
        """(user, 3); None for the channels of a file."""
        self._calls = 0

    def allocate(self, priority: ArrayLike = 1.0) -> Plan:
        """The plan of `allocation.solver`, with a weight of 0 or more for each user."""
        weights = np.asarray(priority, float)
        users = self.scenario.user_count
        if weights.shape not in {(), (users,)} or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise BadInput(f"priority needs {users} finite weights that are not negative.")
        plan = self._scheduler.allocate(self._view, Selection(weights * np.ones(users))).plan
        assert plan is not None
        return plan

    def send(self, plan: Plan, vectors: Mapping[int, ArrayLike]) -> dict[int, Real]:
        """What the base station decodes when these users send. Each call has new noise, and
        no part on a device remembers an earlier call.
        """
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
            sender = Link.from_scenario(self.scenario)
            for name, part in sender.parts.items():
                part.enter(seed, name, user, self._calls)
            signals[user] = sender.send(
                values.astype(np.float32), links[user], stream(seed, "uplink", user, self._calls)
            )
        decoded = {}
        rng = stream(seed, "receiver", 0, self._calls)
        for user, signal in link.receive(signals, links, rng).items():
            link.encoder.enter(seed, "encoder", None if user < 0 else user, self._calls)
            decoded[user] = link.decode(signal)
        return decoded
