"""RIS phases for fixed devices and sub-bands.

A pair's gain is |C v|^2, where C is its matrix from `Problem.pairs` and the setting v is the
reflection followed by 1. Only v's direction matters, so its last entry may turn as well.
"""

import math

import numpy as np
from numba import njit

from airfed.common.arrays import Complex, Real
from airfed.server.allocation.power import AUDIBLE, fill

# No fastmath: with it, freshly compiled code and cached code differ in the last bit.


@njit(cache=True, inline="always")
def _unit(z: complex) -> complex:
    size = math.sqrt(z.real * z.real + z.imag * z.imag)
    return complex(z.real / size, z.imag / size) if size > 0 else 1 + 0j


@njit(cache=True)
def turn_towards(pull: Complex, inertia: float, setting: Complex, turned: Complex) -> None:
    """Write the unit-modulus vector nearest to conj(pull) + inertia x setting into `turned`."""
    for i in range(len(setting)):
        turned[i] = _unit(pull[i].conjugate() + inertia * setting[i])


@njit(cache=True)
def _receive(pair: Complex, setting: Complex, channel: Complex) -> float:
    """Write C v into `channel`, and return its energy."""
    gain = 0.0
    for j in range(pair.shape[0]):
        total = 0j
        for i in range(pair.shape[1]):
            total += pair[j, i] * setting[i]
        channel[j] = total
        gain += total.real * total.real + total.imag * total.imag
    return gain


@njit(cache=True)
def _pull(pair: Complex, channel: Complex, weight: float, pull: Complex) -> None:
    """Add weight x C^H channel, the direction in which the pair's gain grows, to `pull`."""
    for j in range(pair.shape[0]):
        scaled = weight * channel[j]
        for i in range(pair.shape[1]):
            pull[i] += pair[j, i].conjugate() * scaled


@njit(cache=True)
def best_case_gains(direct: Complex, device_ris: Complex, ris_bs: Complex) -> Real:
    """Nearly the largest gain of each (device, band). `ris_bs` has a device axis, maybe of 1."""
    devices, bands, antennas = direct.shape
    elements = device_ris.shape[2]
    gains = np.zeros((devices, bands))
    pair = np.empty((antennas, elements + 1), np.complex128)
    setting, channel = np.empty(elements + 1, np.complex128), np.empty(antennas, np.complex128)
    for k in range(devices):
        for m in range(bands):
            onward = ris_bs[k % len(ris_bs), m]
            strongest, most = 0, -1.0
            for j in range(antennas):
                pair[j, elements], channel[j] = direct[k, m, j], 0
                energy = abs(direct[k, m, j]) ** 2
                for i in range(elements):
                    pair[j, i] = z = onward[j, i] * device_ris[k, m, i]
                    energy += z.real * z.real + z.imag * z.imag
                if energy > most:
                    strongest, most = j, energy
            channel[strongest] = 1
            for _ in range(3):
                for i in range(elements + 1):
                    setting[i] = 0
                _pull(pair, channel, 1.0, setting)
                for i in range(elements + 1):
                    setting[i] = _unit(setting[i])
                gains[k, m] = _receive(pair, setting, channel)
    return gains


@njit(cache=True)
def ascend(
    pairs: Complex, priority: Real, start: Complex, tolerance: float
) -> tuple[float, Real, Complex]:
    """Raise the weighted sum of reliabilities, with the powers renewed at every step.

    With optimal shares the gradient is along sum(share / gain x C^H C v). Each step turns
    every element that way, and is damped while it fails to gain.
    """
    count, antennas, size = pairs.shape
    setting, trial, pull = start.copy(), start.copy(), np.zeros(size, np.complex128)
    channels, gains = np.empty((count, antennas), np.complex128), np.empty(count)
    shares: Real = np.empty(count)
    value, inertia = -1.0, 0.0
    for _ in range(300):
        for k in range(count):
            gains[k] = _receive(pairs[k], trial, channels[k])
        reached, filled = fill(gains, priority)
        if reached >= value:
            gained, value, shares = reached - value, reached, filled
            setting, trial = trial, setting
            if gained <= tolerance * value:
                break
            inertia *= 0.7
            for i in range(size):
                pull[i] = 0
            # Scaled so that the pull's entries are about 1, as the setting's are.
            for k in range(count):
                _pull(pairs[k], channels[k], size * shares[k] / max(gains[k], AUDIBLE), pull)
        elif inertia > 1e3:
            break
        else:
            inertia = 2 * inertia + 0.5
        for i in range(size):
            trial[i] = _unit(pull[i] + inertia * setting[i])
    return value, shares, setting


@njit(cache=True)
def descend_discrete(
    pairs: Complex, priority: Real, start: Complex, alphabet: Complex
) -> tuple[float, Real, Complex]:
    """Give each element in turn its best entry of `alphabet`, until none moves."""
    count, antennas, size = pairs.shape
    setting, moved = start.copy(), True
    channels, gains = np.empty((count, antennas), np.complex128), np.empty(count)
    while moved:
        for k in range(count):
            gains[k] = _receive(pairs[k], setting, channels[k])
        value, shares = fill(gains, priority)
        moved, best = False, value
        for i in range(size - 1):
            for entry in alphabet:
                change, reached = entry - setting[i], 0.0
                for k in range(count):
                    gain = 0.0
                    for j in range(antennas):
                        z = channels[k, j] + pairs[k, j, i] * change
                        gain += z.real * z.real + z.imag * z.imag
                    reached += priority[k] * math.erf(math.sqrt(shares[k] * gain))
                if reached > best * (1 + 1e-6):
                    moved, best, setting[i] = True, reached, entry
                    for k in range(count):
                        for j in range(antennas):
                            channels[k, j] += pairs[k, j, i] * change
    return value, shares, setting
