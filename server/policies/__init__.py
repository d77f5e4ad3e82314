"""Who is worth hearing. A policy gives a set or priorities, and the optimizer settles the rest."""

from collections.abc import Callable

from airfed.common.registry import Registry
from airfed.common.scenario import Scenario
from airfed.server.policies.base import Policy, Selection, View, selection_of
from airfed.server.policies.coverage import Coverage
from airfed.server.policies.standard import BestChannel, ProportionalFair, RandomUsers, RoundRobin

__all__ = ["POLICIES", "Coverage", "Policy", "Selection", "View", "selection_of"]

POLICIES = Registry[Callable[[Scenario], Policy]](
    "scheduler",
    {
        "coverage": Coverage,
        "paper": Policy,
        "random": RandomUsers,
        "round-robin": RoundRobin,
        "best-channel": BestChannel,
        "proportional-fair": ProportionalFair,
    },
    Policy,
    ("priority",),
)
