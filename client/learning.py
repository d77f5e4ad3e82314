"""What a device does with the model: compute a gradient, and score it."""

import math

from flwr.app import Context, Message, MetricRecord, RecordDict
from torch import nn

from airfed.client.device import devices_of
from airfed.client.setup import user_of
from airfed.common import messages
from airfed.common.messages import Order, read, to_record
from airfed.common.seeding import stream
from airfed.common.tasks.base import Sums
from airfed.common.weights import gradient_of


def train(message: Message, context: Context) -> Message:
    devices, model = devices_of(context), _model(message, context).train()
    round_ = read(Order, message.content).round
    rng = stream(devices.scenario.seed, "batch", user_of(context), round_)
    gradient = gradient_of(devices.data(context).loss(model, rng), model)
    content = RecordDict({messages.WEIGHTS: to_record({"gradient": gradient})})
    return Message(content, reply_to=message)


def validate(message: Message, context: Context) -> Message:
    model = _model(message, context).eval()
    return _scored(devices_of(context).data(context).validate(model), message)


def test(message: Message, context: Context) -> Message:
    devices, pooled = devices_of(context), messages.from_record(message.content[messages.POOLED])
    models = _model(message, context).eval(), devices.untrained(context).eval()
    return _scored(devices.data(context).test(*models, pooled), message)


def _model(message: Message, context: Context) -> nn.Module:
    return devices_of(context).model(context, messages.flatten(message.content[messages.WEIGHTS]))


def _scored(sums: Sums, message: Message) -> Message:
    if not all(map(math.isfinite, sums.values())):
        raise FloatingPointError("a score is not finite")
    return Message(RecordDict({messages.SUMS: MetricRecord(dict(sums))}), reply_to=message)
