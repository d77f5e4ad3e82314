"""What a device does with the model: compute an update, and score it."""

import math
from contextlib import nullcontext
from typing import cast

import numpy as np
from flwr.app import Context, Message, MetricRecord, RecordDict
from torch import nn

from airfed.client.device import devices_of
from airfed.client.mods import as_update
from airfed.client.part_state import running
from airfed.client.setup import user_of
from airfed.client.training import build_trainer
from airfed.common.arrays import Real
from airfed.common.learning.weights import (
    get_buffers,
    gradient_of,
    seeded_torch,
    set_weights,
    shared_mask,
)
from airfed.common.protocol import messages
from airfed.common.protocol.messages import Report, UplinkGrant, read, records
from airfed.common.protocol.records import flatten, from_record, to_record
from airfed.common.seeding import stream
from airfed.common.tasks.base import ComputesGradient, Sums


def train(message: Message, context: Context) -> Message:
    update, _, model = _local_training(message, context)
    content = RecordDict({messages.WEIGHTS: to_record({"gradient": update})})
    before, after = from_record(message.content[messages.BUFFERS]), get_buffers(model)
    if changed := {
        name: new for name, new in after.items() if new.tobytes() != before[name].tobytes()
    }:
        content[messages.BUFFERS] = to_record(changed)
    return Message(content, reply_to=message)


def report(message: Message, context: Context) -> Message:
    update, loss, _ = _local_training(message, context, remember=False)
    scalars = np.linalg.norm(update), update.mean(), update.std(), loss
    return Message(records(Report(*map(float, scalars))), reply_to=message)


def validate(message: Message, context: Context) -> Message:
    return _scored(devices_of(context).data(context).validate(_model(message, context)), message)


def test(message: Message, context: Context) -> Message:
    devices, pooled = devices_of(context), from_record(message.content[messages.POOLED])
    models = _model(message, context), devices.untrained(context).eval()
    return _scored(devices.data(context).test(*models, pooled), message)


def _model(message: Message, context: Context) -> nn.Module:
    model = devices_of(context).model(context, from_record(message.content[messages.BUFFERS]))
    set_weights(model, flatten(message.content[messages.WEIGHTS]))
    return model.eval()


def _local_training(
    message: Message, context: Context, *, remember: bool = True
) -> tuple[Real, float, nn.Module]:
    """The trainer's update, the loss of its first batch, and the model that it has used."""
    devices, content, grant = (
        devices_of(context),
        message.content,
        read(UplinkGrant, message.content),
    )
    scenario, data, losses = devices.scenario, devices.data(context), list[float]()
    model = devices.model(context, from_record(content[messages.BUFFERS]))
    if not model.training:
        model.train()
    mask = shared_mask(model, scenario.seed, grant.round)
    rng = stream(scenario.seed, "batch", user_of(context), grant.round)
    # Asked of the class, a protocol's answer is cached.
    direct = cast(ComputesGradient, data) if issubclass(type(data), ComputesGradient) else None

    def gradient(weights: Real) -> Real:
        set_weights(model, weights)
        if direct:
            values, loss = direct.gradient(model, rng)
        else:
            traced = data.loss(model, rng)
            values, loss = (
                gradient_of(traced, model, scenario.training.noise_penalty),
                traced.item(),
            )
        losses.append(loss)
        return values

    trainer, weights = build_trainer(scenario), flatten(content[messages.WEIGHTS])
    with (
        nullcontext() if direct else seeded_torch(rng.spawn(1)[0]),
        running(context, grant.round, {"trainer": trainer}, remember=remember),
    ):
        update = trainer.update(weights, gradient, from_record(content.get(messages.SIDE, {})))
    update = as_update(update, len(weights), "training.method", trainer)
    return update[mask] if grant.masked else update, next(iter(losses), 0.0), model


def _scored(sums: Sums, message: Message) -> Message:
    if not all(map(math.isfinite, sums.values())):
        raise FloatingPointError("a score is not finite")
    return Message(
        RecordDict(
            {messages.SUMS: MetricRecord({name: float(value) for name, value in sums.items()})}
        ),
        reply_to=message,
    )
