"""Each round's access to the uplink: the medium moves on, and the optimizer is asked."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from scipy.special import erf

from airfed.common.arrays import Arrays, Mask, Real
from airfed.common.link import LinkState
from airfed.common.radio.medium import Medium
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.units import from_db, watts
from airfed.server.allocation import SOLVERS, Plan
from airfed.server.allocation.coverage import MIN_RELIABILITY, Coverage
from airfed.server.allocation.problem import Problem, Solution
from airfed.server.checkpoint import nest, part_of


@dataclass(frozen=True)
class Schedule:
    """Who sends in one round."""

    links: dict[int, LinkState]
    """By user, as the medium has them."""
    plan: Plan | None = None
    """As the base station believes it; None without a radio link."""
    out_of_reach: list[int] = field(default_factory=list)


class Scheduler:
    """Where there is no radio link, everyone who is present sends."""

    def schedule(self, round_: int, present: Collection[int]) -> Schedule:
        return Schedule({user: LinkState() for user in sorted(present)})

    def record(self, schedule: Schedule, heard: Collection[int]) -> None:
        """Learn whose updates arrived."""

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        """Go on from `state`."""


class RadioScheduler(Scheduler):
    """Asks the solver every round, from its last answer; an unchanged question is not asked."""

    def __init__(self, scenario: Scenario, *, coverage: bool) -> None:
        self._scenario, users = scenario, scenario.user_count
        self._solve = SOLVERS[scenario.allocation.solver]
        self._medium = Medium(scenario.radio, users, scenario.seed)
        self._coverage = Coverage(users) if coverage else None
        self._eligible: Mask = np.ones(users, bool)
        self._priority: Real = np.zeros(users)
        self._solution: Solution | None = None

    def schedule(self, round_: int, present: Collection[int]) -> Schedule:
        scenario, radio = self._scenario, self._scenario.radio
        self._medium.advance(round_)
        problem = Problem(
            self._medium.estimate(),
            from_db(radio.power_dbm - radio.noise_dbm),
            np.ones(scenario.user_count),
            scenario.allocation,
            radio.power_dbm,
        )
        reachable = erf(np.sqrt(problem.best_case.max(1))) >= MIN_RELIABILITY
        self._eligible = np.isin(np.arange(scenario.user_count), list(present))
        if self._coverage:
            self._eligible &= reachable
            problem = problem.with_priority(self._coverage.priority(self._eligible))
        else:
            problem = problem.with_priority(self._eligible.astype(float))

        changed = self._medium.changes or not np.array_equal(problem.priority, self._priority)
        if changed or self._solution is None:
            rng = stream(scenario.seed, "allocation", 0, round_)
            self._solution = self._solve(problem, self._solution, rng)
        self._priority, solution = problem.priority, self._solution

        plan = Plan(problem, solution, watts(radio.power_dbm))
        amplitudes = self._medium.amplitudes(
            solution.devices, solution.bands, plan.power_w[solution.devices], solution.reflection
        )
        links = dict(
            zip(solution.devices.tolist(), map(LinkState, amplitudes.tolist()), strict=True)
        )
        return Schedule(links, plan, np.flatnonzero(~reachable).tolist())

    def record(self, schedule: Schedule, heard: Collection[int]) -> None:
        if self._coverage and schedule.plan:
            arrived = np.isin(np.arange(len(self._eligible)), list(heard))
            self._coverage.record(arrived * (1 - 2 * schedule.plan.ber), self._eligible)

    def state(self) -> Arrays:
        return nest(
            medium=self._medium.state(),
            coverage=self._coverage.state() if self._coverage else {},
            solution=self._solution.state() if self._solution else {},
            problem={"priority": self._priority},
        )

    def restore(self, state: Arrays) -> None:
        self._medium.restore(part_of(state, "medium"))
        if self._coverage:
            self._coverage.restore(part_of(state, "coverage"))
        if solution := part_of(state, "solution"):
            self._solution = Solution.restore(solution)
        self._priority = part_of(state, "problem")["priority"]
