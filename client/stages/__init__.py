"""What changes an update between local training and the encoder."""

from collections.abc import Callable

from airfed.client.stages.attack import Attacker
from airfed.client.stages.base import Stage
from airfed.client.stages.clipping import Clipping
from airfed.common.registry import Registry
from airfed.common.scenario import Scenario

__all__ = ["STAGES", "Stage", "build_stages"]

STAGES = Registry[Callable[[Scenario], Stage]]("uplink.stages", {"clip": Clipping}, Stage)


def build_stages(scenario: Scenario) -> dict[str, Stage]:
    """In order, by the names under which their state is kept: clipping first, an attack last."""
    listed = STAGES.all_configured(scenario.uplink.stages, scenario.options)
    stages = [Clipping, *listed, *[Attacker] * bool(scenario.attack.share)]
    return {f"stage{place}": build(scenario) for place, build in enumerate(stages)}
