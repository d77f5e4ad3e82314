"""A channel generator: `data.generator = "own_generator:correlated"`."""

import numpy as np


def correlated(scenario, user, count, rng):
    """Flat Rayleigh channels, correlated along the base station's array about the user's angle.

    Returns (count, subcarrier, rx, tx).
    """
    rx, tx = scenario.data.rx, scenario.data.tx
    antennas = np.arange(tx)
    root = np.linalg.cholesky(0.95 ** abs(antennas[:, None] - antennas))
    beam = np.exp(2j * np.pi * antennas * user / scenario.users)
    real, imaginary = rng.standard_normal((2, count, 1, rx, tx)) / np.sqrt(2)
    return (real + 1j * imaginary) @ root.T * beam
