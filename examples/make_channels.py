"""Writes channels.mat, a stand-in for a file of your own in the tutorial."""

import numpy as np
from scipy.io import savemat

RX, TX, PLACES, SCATTERERS = 4, 16, 256, 2

rng = np.random.default_rng(0)
position = rng.uniform((10, -40), (60, 40), (PLACES, 2))
# Each place is reached directly, and more weakly by way of a few fixed scatterers.
bounces = np.broadcast_to(
    rng.uniform((10, -40), (60, 40), (SCATTERERS, 2)), (PLACES, SCATTERERS, 2)
)
towards = np.concatenate([position[:, None], bounces], 1)
departure = np.arctan2(towards[..., 1], towards[..., 0])
arrival = rng.uniform(-np.pi / 2, np.pi / 2, departure.shape)
gain = np.exp(2j * np.pi * rng.random(departure.shape)) * [1, *[0.3] * SCATTERERS]
gain *= 1e-3 / np.linalg.norm(position, axis=1, keepdims=True)
# The base station's antennas are not calibrated: this is what the users learn together.
calibration = np.exp(0.1 * rng.standard_normal(TX) + 0.2j * rng.standard_normal(TX))


def steering(angle, size):
    return np.exp(1j * np.pi * np.sin(angle)[..., None] * np.arange(size))


paths = gain, steering(arrival, RX), calibration * steering(departure, TX)
savemat("channels.mat", {"H": np.einsum("np,npr,npt->rtn", *paths), "position": position})
