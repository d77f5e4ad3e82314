"""Error feedback, around any encoder."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Real
from airfed.common.link.encoders import Encoder
from airfed.common.link.signal import Signal
from airfed.common.parts import Part


class ErrorFeedback(Part):
    """Adds what the encoder lost of one update to the next.

    That converges only if the encoder is a contraction: its error must be shorter than its input.
    A coarse quantizer's is not, and the residual would then grow. So the signal is scaled to the
    multiple of itself that is nearest to the input, which makes any encoder a contraction.
    """

    def encode(self, encoder: Encoder, values: Real, rng: Generator) -> Signal:
        wanted = values + self.context.state.get("residual", 0)
        signal = replace(encoder.encode_nearest(wanted, rng), length=len(values))
        sent = encoder.decode(signal).astype(float)
        factor = float(sent @ wanted / (sent @ sent)) if sent.any() else 1.0
        if signal.width == 1 and signal.scale is None:
            # A vote takes only directions, so no scale is sent. The device still books one.
            sent *= factor
        elif not math.isclose(factor, 1, rel_tol=1e-4):
            scale = factor * (1 if signal.scale is None else signal.scale)
            signal = replace(signal, scale=scale, offset=signal.offset and factor * signal.offset)
            sent = encoder.decode(signal)
        self.context.state["residual"] = (wanted - sent).astype(np.float32)
        return signal
