"""What a device was told when it joined. It lives in Flower's context, between messages."""

import json
from functools import lru_cache

from flwr.app import Context

from airfed.client.deployment.device_config import DeviceConfig, device_config_of
from airfed.common.protocol.messages import Setup, unchecked
from airfed.common.scenario import Scenario
from airfed.common.scenario.load import validate_keys
from airfed.common.scenario.schema import dotted_keys


def user_of(context: Context) -> int:
    return int(context.node_config["partition-id"])


def scenario_of(context: Context) -> Scenario:
    return _parse(unchecked(Setup, context.state)["scenario"], device_config_of(context))


@lru_cache(maxsize=1)
def _parse(text: str, site: DeviceConfig | None) -> Scenario:
    if site:
        return validate_keys(site.adapt(dotted_keys(json.loads(text))))
    return Scenario.model_validate_json(text)
