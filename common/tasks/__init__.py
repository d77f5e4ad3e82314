"""What can be learned."""

from collections.abc import Callable

from torch import nn

from airfed.common.learning.weights import seeded_torch
from airfed.common.registry import Registry
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.tasks.base import Task
from airfed.common.tasks.classification.fashion import FashionTask
from airfed.common.tasks.estimation.task import EstimationTask

TASKS = Registry[Callable[[Scenario], Task]](
    "task", {"estimation": EstimationTask, "fashion": FashionTask}
)


def build_task(scenario: Scenario) -> Task:
    return TASKS.configured(scenario.task, scenario.options)(scenario)


def initial_model(task: Task, shape: list[int], seed: int) -> nn.Module:
    """The untrained model, the same wherever it is built."""
    with seeded_torch(stream(seed, "model")):
        return task.build_model(shape)
