"""A Flower app of one's own, with NumPy only, whose gradients cross airfed's radio link."""

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from airfed.client.joining import greet
from airfed.client.mods import downlink_mod, uplink_mod
from airfed.common.scenario import load_scenario
from airfed.server.strategies import MajorityVote

TRUTH = np.linspace(-1, 1, 20)

client = ClientApp()
server = ServerApp()
client.query("join")(greet)


def residuals(message, context):
    inputs = np.random.default_rng(context.node_config["partition-id"]).normal(size=(200, 20))
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    return inputs, inputs @ (weights - TRUTH)


@client.train(mods=[downlink_mod, uplink_mod])
def train(message, context):
    """The mods bring the weights, and send the signs of the gradient that is returned."""
    inputs, errors = residuals(message, context)
    gradient = ArrayRecord([inputs.T @ errors / len(errors)])
    return Message(RecordDict({"arrays": gradient}), reply_to=message)


@client.evaluate(mods=[downlink_mod])
def evaluate(message, context):
    """The strategy adds these sums up over the users."""
    _, errors = residuals(message, context)
    sums = MetricRecord({"count": len(errors), "loss": float(errors @ errors)})
    return Message(RecordDict({"sums": sums}), reply_to=message)


def fit(grid):
    keys = {"users": 3, "rounds": 30, "training.step": 0.2, "training.final_step": 0.02}
    scenario = load_scenario("default", keys)
    initial = ArrayRecord([np.zeros(len(TRUTH), np.float32)])
    return MajorityVote(scenario).start(grid, initial, num_rounds=scenario.rounds)


@server.main()
def main(grid, context):
    (weights,) = fit(grid).arrays.to_numpy_ndarrays()
    print(f"Largest error of a weight: {abs(weights - TRUTH).max():.3f}")
