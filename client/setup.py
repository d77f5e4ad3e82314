"""What a device was told when it joined. It lives in Flower's context, between messages."""

from functools import lru_cache

from flwr.app import Context

from airfed.common.messages import Setup, read
from airfed.common.scenario import Scenario


def user_of(context: Context) -> int:
    return int(context.node_config["partition-id"])


def scenario_of(context: Context) -> Scenario:
    return _parse(read(Setup, context.state).scenario)


@lru_cache(maxsize=1)
def _parse(text: str) -> Scenario:
    return Scenario.model_validate_json(text)
