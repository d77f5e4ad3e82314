"""Where a user's paths lie, if its data come from its place in the uplink's cell."""

import math

import numpy as np

from airfed.common.radio.geometry import BASE_STATION_M, direction_cosine, place_devices
from airfed.common.scenario import Scenario

SPREAD = math.radians(22.5)
"""As wide as a sector of the default scenario: the half plane over 8 users."""


def sector_in_cell(scenario: Scenario, user: int) -> tuple[float, float]:
    """The angles of a user's paths: around its line of sight to the base station."""
    positions_m = place_devices(scenario.user_count, scenario.radio.setting, scenario.seed)
    # The downlink channel holds the conjugate response, so the angle changes sign.
    angle = -float(np.arcsin(direction_cosine(BASE_STATION_M, positions_m[user])))
    return angle - SPREAD / 2, angle + SPREAD / 2
