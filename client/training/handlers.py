"""What a device does with the model: compute a gradient, and score it."""

import math
from contextlib import nullcontext

import numpy as np
from flwr.app import Context, Message, MetricRecord, RecordDict
from numpy.random import Generator
from torch import nn

from airfed.client.device import devices_of
from airfed.client.setup import user_of
from airfed.common.arrays import Real
from airfed.common.learning.weights import (
    get_buffers,
    get_weights,
    gradient_of,
    seeded_torch,
    set_weights,
    shared_mask,
)
from airfed.common.protocol import messages
from airfed.common.protocol.messages import Report, UplinkGrant, read, records
from airfed.common.protocol.records import flatten, from_record, to_record
from airfed.common.seeding import stream
from airfed.common.tasks.base import Sums


def train(message: Message, context: Context) -> Message:
    model, order = _model(message, context), read(UplinkGrant, message.content)
    before = from_record(message.content[messages.BUFFERS])
    gradient, _ = _gradient(model, context, order)
    content = RecordDict({messages.WEIGHTS: to_record({"gradient": gradient})})
    after = get_buffers(model)
    if changed := {
        name: new for name, new in after.items() if new.tobytes() != before[name].tobytes()
    }:
        content[messages.BUFFERS] = to_record(changed)
    return Message(content, reply_to=message)


def report(message: Message, context: Context) -> Message:
    gradient, loss = _gradient(
        _model(message, context), context, read(UplinkGrant, message.content)
    )
    scalars = np.linalg.norm(gradient), gradient.mean(), gradient.std(), loss
    return Message(records(Report(*map(float, scalars))), reply_to=message)


def validate(message: Message, context: Context) -> Message:
    model = _model(message, context).eval()
    return _scored(devices_of(context).data(context).validate(model), message)


def test(message: Message, context: Context) -> Message:
    devices, pooled = devices_of(context), from_record(message.content[messages.POOLED])
    models = _model(message, context).eval(), devices.untrained(context).eval()
    return _scored(devices.data(context).test(*models, pooled), message)


def _model(message: Message, context: Context) -> nn.Module:
    weights = flatten(message.content[messages.WEIGHTS])
    buffers = from_record(message.content[messages.BUFFERS])
    return devices_of(context).model(context, weights, buffers)


def _gradient(model: nn.Module, context: Context, order: UplinkGrant) -> tuple[Real, float]:
    """The mean gradient over the round's local steps, and the first step's loss."""
    devices = devices_of(context)
    seed, training = devices.scenario.seed, devices.scenario.training
    rng = stream(seed, "batch", user_of(context), order.round)
    if not model.training:
        model.train()
    mask = shared_mask(model, seed, order.round)
    data, gradients, losses = devices.data(context), list[Real](), []

    def by_autograd(model: nn.Module, rng: Generator) -> tuple[Real, float]:
        loss = data.loss(model, rng)
        return gradient_of(loss, model, training.noise_penalty), loss.item()

    direct = getattr(data, "gradient", None)
    with nullcontext() if direct else seeded_torch(rng.spawn(1)[0]):
        for _ in range(training.local_steps):
            if gradients:
                set_weights(model, get_weights(model) - training.local_step * gradients[-1])
            gradient, loss = (direct or by_autograd)(model, rng)
            gradients.append(gradient)
            losses.append(loss)
    if len(gradients) > 1:
        gradient = sum(gradients[1:], gradients[0]) / len(gradients)
    return gradient[mask] if order.masked else gradient, losses[0]


def _scored(sums: Sums, message: Message) -> Message:
    if not all(map(math.isfinite, sums.values())):
        raise FloatingPointError("a score is not finite")
    return Message(RecordDict({messages.SUMS: MetricRecord(dict(sums))}), reply_to=message)
