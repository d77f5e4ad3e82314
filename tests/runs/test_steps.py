"""Averaging, optimizers, step sizes and scales, against PyTorch and hand calculations."""

import numpy as np
import pytest
import torch

from airfed import lab
from airfed.common.scenario import load_scenario
from airfed.server.strategies import GradientAveraging
from toy_parts import CURVATURE, Points, Quadratic, weights_of

OVER_THE_AIR = {
    "uplink.channel": "aircomp",
    "allocation.solver": "aircomp-sca",
    "radio.power_dbm": 90,
}
EQUAL = {"training.weighting": "equal"}


@pytest.mark.parametrize("link", [{}, OVER_THE_AIR])
@pytest.mark.parametrize(("weighting", "mean"), [({}, 0.1), (EQUAL, 0.5)])
def test_averaging_finds_the_mean_of_all_samples(toy, link, weighting, mean):
    run = toy(link | weighting | {"rounds": 60, "training.step": 0.5, "training.final_step": 0.5})
    assert weights_of(run) == pytest.approx([mean] * 3, abs=0.01)


def test_users_who_send_by_turns_keep_their_weights(toy):
    keys = {"scheduler": "round-robin", "options.scheduler.users": 1, "rounds": 300}
    run = toy(keys | {"training.step": 0.4, "training.final_step": 0.01})
    assert weights_of(run) == pytest.approx([0.1] * 3, abs=0.01)


def reference(optimizer, steps):
    """PyTorch's descent on the pooled samples of both users."""
    model = Quadratic(None).build_model(None)
    optimizer = optimizer(model.parameters())
    for step in steps:
        optimizer.param_groups[0]["lr"] = step
        optimizer.zero_grad()
        (0.9 * Points(0, 0).loss(model, None) + 0.1 * Points(0, 1).loss(model, None)).backward()
        optimizer.step()
    return model.weight.detach().numpy().ravel()


@pytest.mark.parametrize(
    ("keys", "optimizer"),
    [
        ({}, torch.optim.SGD),
        ({"training.momentum": 0.8}, lambda weights: torch.optim.SGD(weights, momentum=0.8)),
        (
            {"training.optimizer": "adam", "training.momentum": 0.8},
            lambda weights: torch.optim.Adam(weights, betas=(0.8, 0.99), eps=0),
        ),
    ],
)
@pytest.mark.parametrize(("decay", "steps"), [("linear", np.linspace), ("geometric", np.geomspace)])
def test_the_optimizers_and_their_decay_agree_with_pytorch(toy, keys, optimizer, decay, steps):
    run = toy(keys | {"rounds": 12, "training.decay": decay, "training.final_step": 0.01})
    assert weights_of(run) == pytest.approx(reference(optimizer, steps(0.1, 0.01, 12)), abs=1e-5)


def test_local_steps_at_the_matching_step_size_are_that_many_steps_of_descent(toy):
    keys = {"users": 1, "rounds": 2, "training.local_steps": 4, "training.local_step": 0.025}
    assert weights_of(toy(keys)) == pytest.approx(2 * (1 - 0.025 * CURVATURE.numpy()) ** 8)


def test_clipping_keeps_the_direction_and_sets_the_length(toy):
    moved = 2 - weights_of(toy({"users": 1, "rounds": 1, "training.clip_norm": 0.5}))
    assert moved == pytest.approx(0.1 * 0.5 * CURVATURE / CURVATURE.norm(), rel=1e-4)


@pytest.mark.parametrize("preset", ["default", "average", "quick"])
@pytest.mark.parametrize("decay", ["linear", "geometric"])
def test_the_step_neither_rises_nor_turns_negative(preset, decay):
    for first in (1e-5, 0.1):
        rule = GradientAveraging(
            load_scenario(preset, {"training.step": first, "training.decay": decay})
        )
        steps = [rule.step_size(round_) for round_ in range(1, 3000)]
        assert steps == sorted(steps, reverse=True)
        assert (steps[0], steps[-1] > 0) == (first, True)


def test_weights_that_go_down_as_signs_keep_their_scale(toy):
    """All weights are 2, so their signs times their mean magnitude are exact."""
    run = toy({"rounds": 1, "downlink.bits": 1})
    assert weights_of(run) == pytest.approx(2 - 0.1 * CURVATURE.numpy() * (2 - 0.1))


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_error_feedback_delivers_the_sum_of_heavy_tailed_updates(toy, in_main, bits):
    """All that is missing at the end is the residual, which must stay bounded."""
    sent, received = [], []

    class Data(Points):
        def gradient(self, model, rng):
            sent.append(rng.standard_t(2, 600).astype(np.float32))
            return sent[-1], 0.0

    class Task(Quadratic):
        def build_model(self, shape):
            return torch.nn.Linear(3, 200, bias=False)

        def load(self, user):
            return Data(1, 0.0)

    class Sum(GradientAveraging):
        def step(self, round_, weights, gradients):
            received.append(gradients[0])
            return weights

    keys = {"task": in_main(Task), "strategy": in_main(Sum), "users": 1, "rounds": 200}
    encoder = {"uplink.encoder": "scaled-sign"} if bits == 1 else {}
    toy(keys | encoder | {"uplink.bits": bits, "uplink.error_feedback": True})
    missing = np.sum(sent, 0) - np.sum(received, 0)
    assert np.median(abs(missing)) < 0.1 * np.median(abs(np.sum(sent, 0)))
    assert np.linalg.norm(received[-1]) < 3 * np.linalg.norm(sent, axis=1).mean()


@pytest.mark.slow
@pytest.mark.parametrize("bits", [1, 2])
def test_error_feedback_helps_a_coarse_quantizer(tmp_path, fashion_dir, bits):
    keys = {"strategy": "average", "uplink.channel": "ideal", "rounds": 150, "uplink.bits": bits}
    plain, fed = (
        lab.run(
            "fashion",
            keys | {"uplink.error_feedback": on},
            out=tmp_path / str(on),
            workers=1,
            quiet=True,
        ).summary["accuracy"]
        for on in (False, True)
    )
    assert fed > plain > 0.8
