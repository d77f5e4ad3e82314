"""A whole round of the fashion preset, against a plain PyTorch signSGD loop with no radio.

airfed's round is timed by its own run, on the local engine with all cores: gradients, uplink,
allocation, vote, validation, checkpoints and report. The loop has the same network, batch and
number of gradients, and is given the better of one thread and all of them.
"""

import time
from tempfile import TemporaryDirectory

import torch

from airfed.common.tasks.fashion import Pictures
from airfed.common.tasks.fashion_data import read_fashion
from airfed.common.tasks.fashion_network import paper_cnn
from airfed.lab.api import run
from airfed.lab.engines.processes import usable_cores

ROUNDS, PLAIN_ROUNDS, WARM_UP = 150, 30, 5
CASES = ((11, 32), (24, 100))
"""Users, and the batch of each."""
EVERYONE_DBM = 90


def plain_round_s(users: int, batch: int, threads: int) -> float:
    images, labels = Pictures(*read_fashion("train", None)).tensors()
    model = paper_cnn()
    parameters = list(model.parameters())
    torch.set_num_threads(threads)
    for round_ in range(WARM_UP + PLAIN_ROUNDS):
        if round_ == WARM_UP:
            began = time.perf_counter()
        tallies = [torch.zeros_like(parameter) for parameter in parameters]
        for rows in torch.randint(len(labels), (users, batch)):
            loss = torch.nn.functional.cross_entropy(model(images[rows]), labels[rows])
            for tally, gradient in zip(tallies, torch.autograd.grad(loss, parameters), strict=True):
                tally += gradient.sign()
        with torch.no_grad():
            for parameter, tally in zip(parameters, tallies, strict=True):
                parameter.sub_(tally.sign(), alpha=0.003)
    return (time.perf_counter() - began) / PLAIN_ROUNDS


def measure() -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    with TemporaryDirectory() as folder:  # The optimizer is compiled when it is first used.
        run("fashion", {"rounds": 2}, out=folder, quiet=True)
    for users, batch in CASES:
        settings = {"users": users, "training.batch": batch, "radio.power_dbm": EVERYONE_DBM}
        rounds = ROUNDS if users * batch < 1000 else ROUNDS // 3
        with TemporaryDirectory() as folder:
            run_ = run("fashion", settings | {"rounds": rounds}, out=folder, quiet=True)
            senders, seconds = sum(run_.summary["participation"]), run_.summary["seconds_per_round"]
        plain = min(plain_round_s(users, batch, threads) for threads in {1, usable_cores()})
        rows.append(
            {
                "senders": senders,
                "batch": batch,
                "airfed, ms": 1e3 * seconds,
                "plain loop, ms": 1e3 * plain,
                "ratio": plain / seconds,
            }
        )
    return rows
