"""The `uplink` table."""

from typing import Self

from pydantic import model_validator

from airfed.common.scenario.sections.keys import Choice, Decibels, Number, Section, Whole, key

FLOAT_BITS = 32


class Uplink(Section):
    """What a gradient passes through on its way to the server."""

    bits: Whole | None = key(
        None, "Bits a weight: 1 (signs; the vote's), 2 to 16, or 32 (floats; averaging's)."
    )
    encoder: Choice[str] = key("auto", "sign, uniform or float; auto goes by uplink.bits.")
    dither: Number = key(1.0, "For signs: noise added first, in gradient rms; 0 for none.", ge=0)
    channel: Choice[str] = key("radio", "radio, ideal, awgn, erasure or ber.")
    snr_db: Decibels = key(15.0, "For awgn: the SNR of each symbol.")
    erasure: Number = key(0.05, "For erasure: the share of the weights that is lost.", ge=0, lt=1)
    ber: Number = key(0.01, "For ber: the chance that a bit flips.", ge=0, le=0.5)

    @model_validator(mode="after")
    def _known_width(self) -> Self:
        if self.bits not in {None, *range(1, 17), FLOAT_BITS}:
            raise ValueError(f"uplink.bits is {self.bits}; use 1 to 16, or 32 for floats")
        return self
