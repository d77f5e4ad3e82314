"""Turning an update into bits or floats, and back."""

from collections.abc import Callable

from airfed.common.errors import BadInput
from airfed.common.link.encoders.base import Encoder, pack_signs, unpack_signs
from airfed.common.link.encoders.dense import (
    FloatEncoder,
    ScaledSignEncoder,
    SignEncoder,
    UniformEncoder,
)
from airfed.common.link.encoders.qsgd import Qsgd
from airfed.common.link.encoders.top_k import TopK
from airfed.common.registry import Registry
from airfed.common.scenario.schema import Options
from airfed.common.scenario.sections.uplink import FLOAT_BITS, Uplink

__all__ = ["ENCODERS", "Encoder", "build_encoder", "pack_signs", "unpack_signs"]

ENCODERS = Registry[Callable[[Uplink], Encoder]](
    "uplink.encoder",
    {
        "sign": SignEncoder,
        "scaled-sign": ScaledSignEncoder,
        "uniform": UniformEncoder,
        "float": FloatEncoder,
        "top-k": TopK,
        "qsgd": Qsgd,
    },
    Encoder,
)


def build_encoder(uplink: Uplink, options: Options) -> Encoder:
    assert uplink.bits is not None
    fitting = {1: "sign", FLOAT_BITS: "float"}.get(uplink.bits, "uniform")
    build = ENCODERS.configured(fitting if uplink.encoder == "auto" else uplink.encoder, options)
    if uplink.encoder.removeprefix("scaled-") in {"sign", "uniform", "float"} - {fitting}:
        raise BadInput(
            f"uplink.encoder is {uplink.encoder}, but uplink.bits = {uplink.bits} is {fitting}."
        )
    return build(uplink)
