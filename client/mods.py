"""A device's radio, as two Flower mods around a handler that turns weights into a gradient."""

from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Error, Message, RecordDict
from flwr.clientapp.typing import ClientAppCallable

from airfed.client.setup import scenario_of, user_of
from airfed.common.arrays import Real
from airfed.common.link import Link, LinkState, Signal
from airfed.common.link.signal import length
from airfed.common.protocol import messages
from airfed.common.protocol.messages import (
    BUFFERS,
    MEMORY,
    WEIGHTS,
    Broadcast,
    Update,
    UplinkGrant,
    put,
    read,
)
from airfed.common.protocol.records import flatten, from_record, to_record, unflatten
from airfed.common.seeding import stream


class Votes:
    """Keeps the last vote's result, which serves all the users that one process plays."""

    def __init__(self) -> None:
        self._last: tuple[object, ArrayRecord] = None, ArrayRecord()

    def apply(self, broadcast: Broadcast, replica: Any) -> ArrayRecord:
        asked, voted = self._last
        if asked != (broadcast, replica):
            voted = unflatten(broadcast.apply(flatten(replica)), replica)
            self._last = (broadcast, replica), voted
        return voted


_votes = Votes()


def downlink_mod(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Bring the replica up to date, and hand it to the handler as `arrays` and `buffers`.

    The replica is stamped with its number of steps, so a repeated message changes nothing.
    """
    state, content, broadcast = context.state, message.content, read(Broadcast, message.content)
    held = messages.unchecked(Broadcast, state)["steps"] if WEIGHTS in state else None
    if WEIGHTS in content and "Setup" in state:
        state[WEIGHTS] = content[WEIGHTS]
    elif broadcast.vote is not None and held == broadcast.steps - 1:
        state[WEIGHTS] = _votes.apply(broadcast, state[WEIGHTS])
    elif held != broadcast.steps:
        return Message(Error(messages.STALE, "it has lost its copy of the model"), reply_to=message)
    for name in {BUFFERS, MEMORY} & content.keys():
        if name not in state:
            state[name] = ArrayRecord()
        state[name].update(content[name])  # type: ignore[arg-type]
    put(state, Broadcast(broadcast.steps))
    content[WEIGHTS], content[BUFFERS] = state[WEIGHTS].copy(), state[BUFFERS].copy()

    reply = call_next(message, context)
    saving = message.metadata.message_type == messages.VALIDATE
    if saving and MEMORY in state and reply.has_content():
        reply.content[MEMORY] = to_record({"after": from_record(state[MEMORY])["after"]})
    return reply


def uplink_mod(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Clip the handler's gradient, encode it and pass it through the channel.

    The handler is not called in a round in which the device is not to send.
    """
    order, scenario = read(UplinkGrant, message.content), scenario_of(context)
    if order.link is None:
        return Message(RecordDict(), reply_to=message)
    if not scenario.downlink.exact:
        _corrupt_weights(message.content, context, order.round)
    reply = call_next(message, context)
    if reply.has_error():
        return reply
    gradient = flatten(reply.content.pop(WEIGHTS))
    norm = length(gradient)
    if not np.isfinite(norm):
        return Message(Error(messages.NOT_FINITE, "its gradient is not finite"), reply_to=message)
    if 0 < scenario.training.clip_norm < norm:
        gradient *= scenario.training.clip_norm / norm
    signal = _send(gradient, context, order.round, LinkState(*order.link))
    put(reply.content, Update.of(signal, order.round))
    return reply


def _corrupt_weights(content: RecordDict, context: Context, round_: int) -> None:
    """The handler gets a copy that has crossed the downlink. The replica stays whole."""
    scenario = scenario_of(context)
    link = Link.from_settings(scenario.downlink.as_link(scenario.uplink))
    rng = stream(scenario.seed, "downlink", user_of(context), round_)
    seen = link.encoder.decode(link.send(flatten(content[WEIGHTS]), LinkState(), rng))
    content[WEIGHTS] = unflatten(seen.astype(np.float32), content[WEIGHTS])


def _send(gradient: Real, context: Context, round_: int, state: LinkState) -> Signal:
    scenario = scenario_of(context)
    link = Link.from_settings(scenario.uplink)
    rng = stream(scenario.seed, "uplink", user_of(context), round_)
    if not scenario.uplink.error_feedback:
        return link.send(gradient, state, rng)
    # What was carried into this round is kept, so that a repeated round gives the same reply.
    memory = from_record(context.state.get(MEMORY, {}))
    carried = memory.get("before" if memory.get("round") == round_ else "after", 0 * gradient)
    signal = link.encoder.encode(wanted := gradient + carried, rng)
    sent = link.encoder.decode(signal)
    if signal.width == 1:
        sent = sent * np.mean(sent * wanted)
    lost = (wanted - sent).astype(np.float32)
    context.state[MEMORY] = to_record({"round": np.array(round_), "before": carried, "after": lost})
    return link.channel.transmit(signal, state, rng)
