"""Each round's access to the uplink: the medium moves on, and the optimizer is asked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import erf

from airfed.common.arrays import Arrays, Real
from airfed.common.errors import BadInput
from airfed.common.estimation.data.sources import station_array
from airfed.common.link import LinkState
from airfed.common.link.channels import Channel
from airfed.common.radio.geometry import BASE_STATION_M, RIS_M
from airfed.common.radio.medium import Medium
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.units import watts
from airfed.server.allocation import OVER_THE_AIR, Plan, solver_named
from airfed.server.allocation.problem import Problem, Solution
from airfed.server.policies import Policy, View, priorities
from airfed.server.storage.checkpoint import nest, part_of

MIN_RELIABILITY = 0.1
"""A user whose 1 - 2 BER cannot exceed this is out of reach."""


@dataclass(frozen=True)
class Schedule:
    """Who sends in one round."""

    view: View
    links: Mapping[int, LinkState]
    """By user, as the medium has them."""
    plan: Plan | None = None
    """As the base station believes it; None without a radio link."""
    pilot_airtime_s: float = 0.0


class Scheduler:
    """Where there is no radio link, everyone whom the policy wants sends."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def schedule(self, view: View) -> Schedule:
        wanted = np.flatnonzero(priorities(self.policy, view))
        return Schedule(view, dict.fromkeys(wanted.tolist(), LinkState()))

    def summary(self) -> dict[str, Any]:
        return {}

    def state(self) -> Arrays:
        return nest(policy=self.policy.state())

    def restore(self, state: Arrays) -> None:
        self.policy.restore(part_of(state, "policy"))


class RadioScheduler(Scheduler):
    """Asks the solver every round, from its last answer; an unchanged question is not asked."""

    def __init__(self, policy: Policy, scenario: Scenario, channel: Channel) -> None:
        super().__init__(policy)
        self._scenario, self._channel, radio = scenario, channel, scenario.radio
        self._solve = solver_named(solver := scenario.allocation.solver)
        if channel.superposes != (solver in OVER_THE_AIR):
            raise BadInput(
                f"uplink.channel is {scenario.uplink.channel} and allocation.solver is {solver}. "
                "The channel aircomp goes with these solvers: "
                f"{', '.join(sorted(OVER_THE_AIR))}."
            )
        if channel.superposes and scenario.allocation.device_power_dbm:
            raise BadInput(
                "allocation.device_power_dbm does not apply to uplink.channel = aircomp."
            )
        receiver = station_array(scenario, scenario.data.tx or 0) if scenario.one_cell else None
        self._medium = Medium(radio, scenario.user_count, scenario.seed, receiver)
        self._snr = watts(radio.power_dbm) / radio.subcarriers / radio.noise_w
        if not channel.is_analog(scenario.uplink.bits or 0):
            self._snr *= channel.modulation.snr_share
        self._problem: Problem | None = None
        self._priority: Real = np.zeros(scenario.user_count)
        self._solution: Solution | None = None

    def schedule(self, view: View) -> Schedule:
        scenario, radio = self._scenario, self._scenario.radio
        moved = self._medium.advance(view.round)
        if moved or self._problem is None:
            known, allocation = self._medium.estimate(), scenario.allocation
            self._problem = Problem(known, self._snr, self._priority, allocation, radio.power_dbm)
        best_snr = self._problem.best_case.max(1)
        reachable = erf(np.sqrt(best_snr)) >= MIN_RELIABILITY
        view = replace(
            view, reachable=reachable, channels=self._problem.channels, best_snr=best_snr
        )
        problem = self._problem.with_priority(priorities(self.policy, view))

        if moved or self._solution is None or not np.array_equal(problem.priority, self._priority):
            rng = stream(scenario.seed, "allocation", 0, view.round)
            self._solution = self._solve(problem, self._solution, rng)
        self._priority, solution = problem.priority, self._solution

        # Over the air a sender's power follows from all gradients, so its gain is for the whole.
        shares = np.ones_like(solution.shares) if self._channel.superposes else solution.shares
        power_w = shares * watts(radio.power_dbm) / radio.subcarriers
        links = self._medium.links(
            solution.devices, solution.bands, power_w, solution.reflection, solution.beam
        )
        return Schedule(
            view,
            dict(zip(solution.devices.tolist(), links, strict=True)),
            Plan(problem, solution, watts(radio.power_dbm)),
            moved * self._medium.pilot_airtime_s,
        )

    def summary(self) -> dict[str, Any]:
        """The last RIS setting, and where everything stands if the cell is simulated."""
        summary: dict[str, Any] = {"ris_phases": []}
        if self._solution:
            reflection = self._solution.reflection
            summary["ris_phases"] = (np.angle(reflection[reflection != 0]) % (2 * np.pi)).tolist()
        if (users := self._medium.positions_m) is not None:
            places = {"base_station": BASE_STATION_M, "ris": RIS_M, "users": users}
            summary["positions_m"] = {name: place.tolist() for name, place in places.items()}
        return summary

    def state(self) -> Arrays:
        return super().state() | nest(
            medium=self._medium.state(),
            solution=self._solution.state() if self._solution else {},
            problem={"priority": self._priority},
        )

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._medium.restore(part_of(state, "medium"))
        if solution := part_of(state, "solution"):
            self._solution = Solution.restore(solution)
        self._priority = part_of(state, "problem")["priority"]
