"""What happens to a signal between a device and the base station."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from airfed.common.errors import BadInput
from airfed.common.link.signal import Signal
from airfed.common.registry import Registry
from airfed.common.scenario.sections.uplink import FLOAT_BITS, Uplink
from airfed.common.units import from_db


@dataclass(frozen=True)
class LinkState:
    """One device's radio link in one round."""

    amplitude: float = math.inf
    """The received signal over the deviation of the complex noise: the root of the SNR."""

    @property
    def ber(self) -> float:
        """Of coherent BPSK: Q(sqrt(2 SNR))."""
        return 0.5 * math.erfc(self.amplitude)


class Channel:
    """The ideal channel, which changes nothing; the others override its two halves."""

    needs_radio: ClassVar[bool] = False
    """Whether the optimizer decides who sends, and how well."""
    analog_floats: ClassVar[bool] = False
    """Whether a float takes one channel use, in place of 32 bits."""

    def __init__(self, uplink: Uplink) -> None:
        self.uplink = uplink

    def transmit(self, signal: Signal, state: LinkState, rng: Generator) -> Signal:
        """The half that runs on each device."""
        return signal

    def receive(self, signals: Mapping[int, Signal], rng: Generator) -> Mapping[int, Signal]:
        """The half that runs at the base station, once, on all users' signals.

        It is where signals that share a band are summed, before the strategy sees them.
        """
        return signals


class ErasureChannel(Channel):
    """Loses floor(`uplink.erasure` x size) entries, drawn anew each time."""

    def transmit(self, signal: Signal, state: LinkState, rng: Generator) -> Signal:
        lost = np.zeros(signal.size, bool)
        count = math.floor(round(self.uplink.erasure * signal.size, 6))
        lost[rng.choice(signal.size, count, replace=False, shuffle=False)] = True
        if signal.is_float:
            payload = np.where(lost, 0, signal.payload)
        else:
            payload = signal.payload & np.packbits(np.repeat(~lost, signal.width))
        return replace(signal, payload=payload, erased=np.packbits(lost))


class BinarySymmetricChannel(Channel):
    """Flips each bit with the chance `uplink.ber`."""

    def __init__(self, uplink: Uplink) -> None:
        super().__init__(uplink)
        if uplink.bits == FLOAT_BITS:
            raise BadInput(
                "uplink.channel = ber cannot carry floats: one flipped exponent ruins the model. "
                "Set uplink.bits to 16 or fewer, or use awgn."
            )

    def transmit(self, signal: Signal, state: LinkState, rng: Generator) -> Signal:
        return flip_bits(signal, self.uplink.ber, rng)


class AwgnChannel(Channel):
    """At `uplink.snr_db`: floats get noise of variance mean square / SNR, bits are sent as BPSK."""

    analog_floats = True

    def transmit(self, signal: Signal, state: LinkState, rng: Generator) -> Signal:
        amplitude = math.sqrt(from_db(self.uplink.snr_db))
        if signal.is_float:
            return add_noise(signal, 1 / amplitude, rng)
        return flip_bits(signal, LinkState(amplitude).ber, rng)


class RadioChannel(Channel):
    """The link that the allocation gives. A float is a real symbol, so half the noise hits it."""

    needs_radio = True
    analog_floats = True

    def transmit(self, signal: Signal, state: LinkState, rng: Generator) -> Signal:
        if signal.is_float:
            return add_noise(signal, math.sqrt(0.5) / state.amplitude, rng)
        return flip_bits(signal, state.ber, rng)


def flip_bits(signal: Signal, ber: float, rng: Generator) -> Signal:
    return replace(signal, payload=signal.payload ^ np.packbits(rng.random(signal.bits) < ber))


def add_noise(signal: Signal, deviation: float, rng: Generator) -> Signal:
    """Scale floats to unit mean square, as a transmitter must, and add real Gaussian noise."""
    scale = float(np.float32(np.sqrt(np.mean(signal.payload.astype(float) ** 2))))
    noise = deviation * rng.standard_normal(signal.size, np.float32)
    return replace(signal, payload=signal.payload / (scale or 1) + noise, scale=scale)


CHANNELS = Registry[Callable[[Uplink], Channel]](
    "uplink.channel",
    {
        "radio": RadioChannel,
        "ideal": Channel,
        "awgn": AwgnChannel,
        "erasure": ErasureChannel,
        "ber": BinarySymmetricChannel,
    },
)
