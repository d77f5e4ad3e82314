"""A task, here the fit of a path-loss law: `task = "own_task:PathLoss"`."""

import torch

from airfed.common.seeding import stream
from airfed.common.tasks.base import Description, add_sums

SHADOWING = 0.1


class Measurements:
    """One user's data. Only sums over them leave the device."""

    def __init__(self, scenario, user):
        rng = stream(scenario.seed, "measurements", user)
        log_distance, shadowing = torch.tensor(rng.standard_normal((2, 300, 1))).float()
        samples = torch.cat([log_distance, 1 - log_distance + SHADOWING * shadowing], 1)
        self.training, self.validation, self.held_out = samples.split(100)

    def describe(self):
        return Description([1], len(self.training), digest="", origin="simulated path loss")

    def loss(self, model, rng):
        return errors(model, self.training[rng.integers(len(self.training), size=16)]).mean()

    def validate(self, model):
        return {"count": len(self.validation), "loss": errors(model, self.validation).sum().item()}

    def statistics(self):
        return {}

    def test(self, model, untrained, pooled):
        return {"count": len(self.held_out), "loss": errors(model, self.held_out).sum().item()}


def errors(model, samples):
    return (model(samples[:, :1]) - samples[:, 1:]) ** 2


class PathLoss:
    """The model, the users' data, and how sums become scores."""

    score_name = "mse"
    identically_distributed = True

    def __init__(self, scenario):
        self.scenario = scenario

    def build_model(self, shape):
        return torch.nn.Linear(shape[0], 1)

    def load(self, user):
        return Measurements(self.scenario, user)

    def score(self, sums):
        return sums["loss"] / sums["count"]

    def report(self, tested):
        return {"mse": self.score(add_sums([sums for sums in tested if sums]))}
