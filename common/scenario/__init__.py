"""A run's complete description: its schema, and reading and writing it as TOML."""

from airfed.common.scenario.load import load_scenario, preset_names
from airfed.common.scenario.schema import Scenario

__all__ = ["Scenario", "load_scenario", "preset_names"]
