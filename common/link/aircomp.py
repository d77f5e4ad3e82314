"""Over-the-air computation: all senders share one sub-band, and the air adds their symbols."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from airfed.common.errors import BadInput
from airfed.common.link.channels import Channel
from airfed.common.link.encoders import unpack_signs
from airfed.common.link.signal import LinkState, Signal, root_mean_square
from airfed.common.scenario.sections.uplink import FLOAT_BITS, Uplink

EVERYONE = -1
"""The key of the one signal that is received."""


class AirCompChannel(Channel):
    """Each sender inverts the gain that it is believed to have, under a common factor.

    A device reports its gradient's mean and deviation, and sends the rest times its weight; signs
    are sent as they are. The common factor spends the whole power: its square is 1 / sum((weight x
    deviation / gain)^2), with the estimated gains at the whole power. It needs every sender's
    deviation and scales all signals alike, so the receiver half applies it, to the noise.
    """

    needs_radio = True
    analog_floats = True
    superposes = True

    def __init__(self, uplink: Uplink) -> None:
        super().__init__(uplink)
        if uplink.bits not in {1, FLOAT_BITS} or uplink.modulation != "bpsk":
            raise BadInput(
                "uplink.channel = aircomp adds real symbols: set uplink.bits to 1 or 32, "
                "and uplink.modulation to bpsk."
            )

    def transmit(self, signal: Signal, state: LinkState, rng: Generator) -> Signal:
        if signal.size != signal.length or signal.positions is not None:
            raise BadInput(
                "uplink.channel = aircomp adds the users' symbols entry by entry, so "
                "uplink.encoder must send every entry of an update, in order."
            )
        fade = state.amplitude / state.estimated_amplitude
        if not signal.is_float:
            return replace(signal, soft=fade * unpack_signs(signal.payload, signal.size))
        mean = float(signal.payload.mean())
        deviation = root_mean_square(signal.payload - mean)
        symbols = (signal.payload - mean) / (deviation or 1)
        return replace(signal, payload=fade * symbols, scale=deviation, offset=mean)

    def receive(
        self, signals: Mapping[int, Signal], states: Mapping[int, LinkState], rng: Generator
    ) -> Mapping[int, Signal]:
        total, burden = np.zeros(next(iter(signals.values())).size), 0.0
        for user, signal in signals.items():
            state, deviation = states[user], 1 if signal.scale is None else signal.scale
            total += state.weight * signal.values(signal.payload)
            burden += (state.weight * deviation / state.estimated_amplitude) ** 2
        mean = (total + math.sqrt(burden / 2) * rng.standard_normal(len(total))) / len(signals)
        return {EVERYONE: replace(next(iter(signals.values())), soft=mean, scale=None, offset=None)}
