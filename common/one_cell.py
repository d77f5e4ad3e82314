"""What the users' data and their uplink share: the base station's array, and their places."""

import math

import numpy as np

from airfed.common.estimation.antennas import LinearArray
from airfed.common.radio.geometry import BASE_STATION_M, direction_cosine, place_devices
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream

SPREAD = math.radians(22.5)


def base_station_array(scenario: Scenario, size: int) -> LinearArray:
    if scenario.data.array == "imperfect":
        return LinearArray.imperfect(size, stream(scenario.seed, "array"))
    return LinearArray.ideal(size)


def sector_in_cell(scenario: Scenario, user: int) -> tuple[float, float]:
    """The angles of a user's paths: around its line of sight to the base station."""
    positions_m = place_devices(scenario.user_count, scenario.radio.setting, scenario.seed)
    # The downlink channel holds the conjugate response, so the angle changes sign.
    angle = -float(np.arcsin(direction_cosine(BASE_STATION_M, positions_m[user])))
    return angle - SPREAD / 2, angle + SPREAD / 2
