"""Plug-ins whose right results can be worked out by hand."""

import numpy as np
import torch
from safetensors.numpy import load_file

from airfed.common.link.channels import Channel, flip_bits
from airfed.common.tasks.base import Description
from airfed.server.policies import Policy

CURVATURE = torch.tensor([1.0, 0.3, 2.0])


class Points:
    """`count` samples that all lie at `centre`."""

    def __init__(self, count, centre):
        self.count, self.centre = count, centre

    def describe(self):
        return Description([3], self.count, "", "points")

    def loss(self, model, rng):
        return (CURVATURE * (model.weight - self.centre) ** 2).sum() / 2

    def validate(self, model):
        return {"count": self.count, "loss": self.count * self.loss(model, None).item()}

    def statistics(self):
        return {}

    def test(self, model, untrained, pooled):
        return self.validate(model)


class Quadratic:
    """User 0 has 900 samples at 0, and every other has 100 at 1. All weights start at 2."""

    score_name = "error"
    identically_distributed = False

    def __init__(self, scenario):
        pass

    def build_model(self, shape):
        model = torch.nn.Linear(3, 1, bias=False)
        torch.nn.init.constant_(model.weight, 2)
        return model

    def load(self, user):
        return Points(100, 1.0) if user else Points(900, 0.0)

    def score(self, sums):
        return sums["loss"] / sums["count"]

    def report(self, tested):
        return {self.score_name: self.score(tested[0])}


class Wide(Quadratic):
    """With enough weights for an update to carry information over a weak link."""

    def build_model(self, shape):
        return torch.nn.Linear(3, 2000, bias=False)


class TenInTurn(Policy):
    def priority(self, view):
        return {(10 * view.round + at) % len(view.present) for at in range(10)}


class ForgetsTheRadio(Channel):
    def transmit(self, signal, state, rng):
        return flip_bits(signal, state.ber, rng)


class LosesOddUsers(Channel):
    needs_radio = True

    def receive(self, signals, states, rng):
        return {user: signal for user, signal in signals.items() if user % 2 == 0}


class LosesAll(LosesOddUsers):
    def receive(self, signals, states, rng):
        return {}


def weights_of(run):
    return np.ravel(load_file(run.path / "model.safetensors")["weight"])
