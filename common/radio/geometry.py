"""The one-bit paper's cell (Section V-A): positions, path loss and Rician factors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.common.radio.antennas import IrregularArray, LinearArray
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.units import from_db

BASE_STATION_M = np.array([50.0, 0.0, 10.0])
RIS_M = np.array([0.0, 0.0, 10.0])
FAR_REGION_SHIFT_M = 120.0
GAIN_AT_ONE_METRE = from_db(-30)


@dataclass(frozen=True)
class RicianLink:
    """Entries `line_of_sight + deviation * CN(0, 1)`, independent of each other."""

    line_of_sight: Complex
    deviation: Real

    @classmethod
    def around(cls, ray: Complex, rician_db: float) -> Self:
        """Keep the mean power of `ray`, and scatter the share 1 / (1 + factor) of it."""
        scattered = 1 / (1 + from_db(rician_db))
        return cls(np.sqrt(1 - scattered) * ray, np.sqrt(scattered) * np.abs(ray))

    def realize(self, scattering: Complex) -> Complex:
        return self.line_of_sight + self.deviation * scattering


def station_array(scenario: Scenario, size: int) -> LinearArray:
    """The base station's true array."""
    if scenario.data.array in {"ideal", None}:
        return LinearArray.ideal(size)
    kind = IrregularArray if scenario.data.array == "irregular" else LinearArray
    return kind.imperfect(size, stream(scenario.seed, "array"))


def place_devices(devices: int, setting: int, seed: int) -> Real:
    """(device, 3) metres. Setting 2 moves the later half from Region I to Region II."""
    positions = np.zeros((devices, 3))
    positions[:, :2] = stream(seed, "positions").uniform((-20, -10), (0, 10), (devices, 2))
    if setting == 2:
        positions[(devices + 1) // 2 :, 0] += FAR_REGION_SHIFT_M
    return positions


def cell_links(positions_m: Real, receiver: LinearArray, elements: int) -> list[RicianLink]:
    """The direct, device-RIS and RIS-BS links, each with a sub-band axis of length 1.

    They end at the receiver's antenna positions, before its gains and coupling.
    """
    antennas, surface = receiver.position - receiver.position[0], np.arange(float(elements))
    direct = _ray(BASE_STATION_M, positions_m, antennas, exponent=4.8)
    device_ris = _ray(RIS_M, positions_m, surface, exponent=2.2)
    ris_bs = np.outer(
        _ray(BASE_STATION_M, RIS_M, antennas, exponent=2.2),
        _steering(RIS_M, BASE_STATION_M, surface),
    )
    return [
        RicianLink.around(direct[:, None], rician_db=0),
        RicianLink.around(device_ris[:, None], rician_db=0),
        RicianLink.around(ris_bs[None], rician_db=3),
    ]


def direction_cosine(array_m: Real, source_m: Real) -> Real:
    """Arrays lie along the y axis."""
    offset = source_m - array_m
    cosine: Real = offset[..., 1] / np.linalg.norm(offset, axis=-1)
    return cosine


def _ray(array_m: Real, source_m: Real, elements: Real, exponent: float) -> Complex:
    distance = np.linalg.norm(source_m - array_m, axis=-1, keepdims=True)
    amplitude = np.sqrt(GAIN_AT_ONE_METRE * distance**-exponent)
    ray: Complex = amplitude * _steering(array_m, source_m, elements)
    return ray


def _steering(array_m: Real, source_m: Real, elements: Real) -> Complex:
    """`elements` holds positions in half wavelengths."""
    steering: Complex = np.exp(
        1j * np.pi * direction_cosine(array_m, source_m)[..., None] * elements
    )
    return steering
