"""What can be learned."""

from collections.abc import Callable

import torch
from torch import nn

from airfed.common.registry import Registry
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.tasks.base import Task
from airfed.common.tasks.estimation import EstimationTask

TASKS = Registry[Callable[[Scenario], Task]]("task", {"estimation": EstimationTask})


def build_task(scenario: Scenario) -> Task:
    return TASKS[scenario.task](scenario)


def initial_model(task: Task, shape: list[int], seed: int) -> nn.Module:
    """The untrained model, the same wherever it is built."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(stream(seed, "model").integers(2**63)))
        return task.build_model(shape)
