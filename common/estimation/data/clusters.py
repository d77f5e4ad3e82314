"""The 3GPP spatial channel model with three clusters, a common benchmark of learned estimators."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.linalg import toeplitz

from airfed.common.arrays import Complex, Real, complex_normal

CLUSTERS = 3
TX_SPREAD, RX_SPREAD = np.radians(2), np.radians(35)
"""The standard deviations of a cluster's angles, at the base station and at the user."""
ANGLES_AN_ANTENNA, FEWEST_ANGLES = 8, 2048
"""Points of the integral over the circle: enough for the narrow spread and for the beam width."""


def draw_clusters(rng: Generator, count: int, rx: int, tx: int) -> Complex:
    """(count, 1, rx, tx) Gaussian channels of unit mean power, each with its own covariance.

    That is a Kronecker product. Both ends share the clusters' powers, which are uniform draws
    scaled to a sum of 1. Their angles are independent, and uniform over the half plane.
    """
    channels = complex_normal(rng, (count, 1, rx, tx))
    for channel in channels:
        powers = rng.random(CLUSTERS)
        arrivals, departures = rng.uniform(-np.pi / 2, np.pi / 2, (2, CLUSTERS))
        left = _root(cluster_covariance(rx, arrivals, powers, RX_SPREAD))
        right = _root(cluster_covariance(tx, departures, powers, TX_SPREAD))
        channel[0] = left @ channel[0] @ right.T
    return channels


def cluster_covariance(size: int, angles: Real, powers: Real, spread: float) -> Complex:
    """Of a half-wavelength line, for Laplacian clusters about `angles`. Its diagonal is 1."""
    circle, waves = _circle(size)
    apart = np.abs((circle - angles[:, None] + np.pi) % (2 * np.pi) - np.pi)
    density = powers @ np.exp(-np.sqrt(2) * apart / spread)
    return toeplitz(waves @ (density / density.sum()))


@cache
def _circle(size: int) -> tuple[Real, Complex]:
    """Angles all around the array, and the (antenna, angle) responses to them."""
    points = max(ANGLES_AN_ANTENNA * size, FEWEST_ANGLES)
    circle = np.linspace(-np.pi, np.pi, points, endpoint=False)
    return circle, np.exp(1j * np.pi * np.outer(np.arange(size), np.sin(circle)))


def _root(covariance: Complex) -> Complex:
    """A floor at -100 dB keeps the factor from failing by rounding."""
    return np.linalg.cholesky(covariance + 1e-10 * np.eye(len(covariance)))
