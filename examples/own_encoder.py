"""An encoder: `uplink.encoder = "own_encoder:TopK"`, best with `uplink.error_feedback = true`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from airfed.common.link import Signal
from airfed.common.link.encoders import Encoder

Share = Annotated[float, Field(gt=0, le=1, description="Of the entries, which are sent.")]


class TopK(Encoder):
    """Sends the largest entries as floats, with their positions."""

    def __init__(self, uplink, *, share: Share = 0.1):
        super().__init__(uplink)
        self.share = share

    def encode(self, values, rng):
        count = max(1, round(self.share * len(values)))
        kept = np.argsort(-abs(values), kind="stable")[:count]
        return Signal(size=count, width=32, payload=values[kept], positions=kept)
