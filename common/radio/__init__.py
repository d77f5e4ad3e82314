"""The uplink's propagation: the cell, its channels and their fading."""

from airfed.common.radio.channels import UplinkChannels

__all__ = ["UplinkChannels"]
