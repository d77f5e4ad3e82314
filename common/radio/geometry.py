"""The one-bit paper's cell (Section V-A): positions, path loss and Rician factors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from airfed.common.arrays import Complex, Real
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


def place_devices(devices: int, setting: int, rng: Generator) -> Real:
    """(device, 3) metres. Setting 2 moves the later half from Region I to Region II."""
    positions = np.zeros((devices, 3))
    positions[:, :2] = rng.uniform((-20, -10), (0, 10), (devices, 2))
    if setting == 2:
        positions[(devices + 1) // 2 :, 0] += FAR_REGION_SHIFT_M
    return positions


def cell_links(positions_m: Real, antennas: int, elements: int) -> list[RicianLink]:
    """The direct, device-RIS and RIS-BS links, each with a sub-band axis of length 1."""
    direct = _ray(BASE_STATION_M, positions_m, antennas, exponent=4.8)
    device_ris = _ray(RIS_M, positions_m, elements, exponent=2.2)
    ris_bs = np.outer(
        _ray(BASE_STATION_M, RIS_M, antennas, exponent=2.2),
        _steering(RIS_M, BASE_STATION_M, elements),
    )
    return [
        RicianLink.around(direct[:, None], rician_db=0),
        RicianLink.around(device_ris[:, None], rician_db=0),
        RicianLink.around(ris_bs[None], rician_db=3),
    ]


def _ray(array_m: Real, source_m: Real, size: int, exponent: float) -> Complex:
    distance = np.linalg.norm(source_m - array_m, axis=-1, keepdims=True)
    ray: Complex = np.sqrt(GAIN_AT_ONE_METRE * distance**-exponent) * _steering(
        array_m, source_m, size
    )
    return ray


def _steering(array_m: Real, source_m: Real, size: int) -> Complex:
    """Of a half-wavelength linear array along the y axis."""
    offset = source_m - array_m
    cosine = offset[..., 1:2] / np.linalg.norm(offset, axis=-1, keepdims=True)
    steering: Complex = np.exp(1j * np.pi * cosine * np.arange(size))
    return steering
