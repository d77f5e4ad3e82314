"""A device's radio, as two Flower mods around a handler that turns weights into a gradient."""

import numpy as np
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp.typing import ClientAppCallable

from airfed.client.setup import scenario_of, user_of
from airfed.common import messages
from airfed.common.link import Link, LinkState
from airfed.common.messages import WEIGHTS, Broadcast, Order, Update, flatten, read, records
from airfed.common.seeding import stream


def downlink_mod(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Bring the replica up to date, and hand it to the handler as `content["arrays"]`.

    The replica is stamped with its number of steps, so a repeated message changes nothing.
    """
    state, broadcast = context.state, read(Broadcast, message.content)
    held = read(Broadcast, state).steps if WEIGHTS in state else None
    if WEIGHTS in message.content and "Setup" in state:
        state[WEIGHTS] = message.content[WEIGHTS]
    elif broadcast.vote is not None and held == broadcast.steps - 1:
        state[WEIGHTS] = messages.unflatten(
            broadcast.apply(flatten(state[WEIGHTS])), state[WEIGHTS]
        )
    elif held != broadcast.steps:
        return Message(Error(messages.STALE, "it has lost its copy of the model"), reply_to=message)
    state.update(records(Broadcast(broadcast.steps)))
    message.content[WEIGHTS] = state[WEIGHTS]
    return call_next(message, context)


def uplink_mod(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Clip the handler's gradient, encode it and pass it through the channel.

    The handler is not called in a round in which the device is not to send.
    """
    order = read(Order, message.content)
    if order.amplitude is None:
        return Message(RecordDict(), reply_to=message)
    reply = call_next(message, context)
    if reply.has_error():
        return reply
    gradient, scenario = flatten(reply.content.pop(WEIGHTS)), scenario_of(context)
    norm = float(np.linalg.norm(gradient.astype(float)))
    if not np.isfinite(norm):
        return Message(Error(messages.NOT_FINITE, "its gradient is not finite"), reply_to=message)
    if 0 < scenario.training.clip_norm < norm:
        gradient *= scenario.training.clip_norm / norm
    rng = stream(scenario.seed, "uplink", user_of(context), order.round)
    signal = Link.from_settings(scenario.uplink).send(gradient, LinkState(order.amplitude), rng)
    reply.content.update(records(Update.of(signal, order.round)))
    return reply
