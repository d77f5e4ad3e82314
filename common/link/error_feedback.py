"""Error feedback, around any encoder."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Real
from airfed.common.link.encoders import Encoder
from airfed.common.link.signal import Signal
from airfed.common.parts import Part


class ErrorFeedback(Part):
    """Adds what the encoder lost of one update to the next."""

    def encode(self, encoder: Encoder, values: Real, rng: Generator) -> Signal:
        wanted = values + self.context.state.get("residual", 0)
        signal = replace(encoder.encode(wanted, rng), length=len(values))
        sent = encoder.decode(signal)
        if signal.width == 1:
            sent = sent * np.mean(sent * wanted)
        self.context.state["residual"] = (wanted - sent).astype(np.float32)
        return signal
