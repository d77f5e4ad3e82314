"""The aggregation rules, as Flower strategies."""

from airfed.common.registry import Registry
from airfed.server.strategies.average import GradientAveraging
from airfed.server.strategies.base import WirelessStrategy
from airfed.server.strategies.vote import MajorityVote

__all__ = ["STRATEGIES", "GradientAveraging", "MajorityVote", "WirelessStrategy"]

STRATEGIES = Registry[type[WirelessStrategy]](
    "strategy", {"vote": MajorityVote, "average": GradientAveraging}, WirelessStrategy
)
