"""A user's data and model, kept in memory between messages."""

from functools import lru_cache
from typing import cast

from flwr.app import Context
from torch import nn

from airfed.client.setup import scenario_of, user_of
from airfed.common.arrays import Arrays, Real
from airfed.common.learning.hardware import place, prepare_device
from airfed.common.learning.threads import use_one_thread
from airfed.common.learning.weights import set_buffers, set_weights
from airfed.common.scenario import Scenario
from airfed.common.tasks import build_task, initial_model
from airfed.common.tasks.base import LocalData, Prepared


class Devices:
    """The users that this process has played in one run.

    All of it can be made again from the scenario, so it does not matter which process an
    engine gives a message to.
    """

    def __init__(self, scenario: Scenario) -> None:
        use_one_thread()
        prepare_device(scenario.device)
        self.scenario, self.task = scenario, build_task(scenario)
        self._data: dict[int, LocalData] = {}
        self._model: nn.Module | None = None

    def data(self, context: Context) -> LocalData:
        if (user := user_of(context)) not in self._data:
            self._data[user] = self.task.load(user)
        return self._data[user]

    def untrained(self, context: Context) -> nn.Module:
        shape, scenario = self.data(context).describe().shape, self.scenario
        return place(initial_model(self.task, shape, scenario.seed), scenario.device)

    def model(self, context: Context, weights: Real, buffers: Arrays) -> nn.Module:
        if self._model is None:
            self._model = self.untrained(context).eval()
        set_weights(self._model, weights)
        set_buffers(self._model, buffers)
        return self._model

    def prior(self, context: Context) -> Arrays:
        """The user's share in what the task prepares its model with."""
        return cast(Prepared, self.data(context)).prior()


def devices_of(context: Context) -> Devices:
    return _devices(context.run_id, scenario_of(context))


@lru_cache(maxsize=1)
def _devices(run_id: int, scenario: Scenario) -> Devices:
    return Devices(scenario)
