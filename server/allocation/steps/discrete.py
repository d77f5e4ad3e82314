"""RIS phases from a finite set."""

import math

import numpy as np

from airfed.common.arrays import Complex, Real
from airfed.server.allocation.steps.compiled import kernel
from airfed.server.allocation.steps.phases import receive
from airfed.server.allocation.steps.power import allocate_power


def turns(phase_bits: int) -> Complex:
    """Half a turn, and a quarter, an eighth and so on either way, down to the resolution."""
    angles = np.pi / 2 ** np.arange(phase_bits)
    steps: Complex = np.exp(1j * np.concatenate([angles, -angles[1:]]))
    return steps


def project(reflection: Complex, phase_bits: int) -> Complex:
    """Each element at its nearest phase of that resolution; unchanged for 0 bits."""
    if not phase_bits:
        return reflection
    step = 2 * np.pi / 2**phase_bits
    nearest: Complex = np.exp(1j * step * (np.rint(np.angle(reflection) / step) % 2**phase_bits))
    return nearest


@kernel
def descend(
    pairs: Complex, priority: Real, caps: Real, setting: Complex, shares: Real, steps: Complex
) -> float:
    """Turn each element of `setting` by the best of `steps`, in place, until none moves.

    Writes the shares, and returns the weighted sum of reliabilities.
    """
    count, antennas, size = pairs.shape
    channels = np.empty(count * antennas, np.complex128)
    gains, moved = np.empty(count), True
    while moved:
        receive(pairs, setting, channels, gains)
        moved, best = False, allocate_power(gains, priority, caps, shares)
        for i in range(size):
            for step in steps:
                change, reached = setting[i] * (step - 1), 0.0
                for k in range(count):
                    gain = 0.0
                    for j in range(antennas):
                        z = channels[k * antennas + j] + pairs[k, j, i] * change
                        gain += z.real * z.real + z.imag * z.imag
                    reached += priority[k] * math.erf(math.sqrt(shares[k] * gain))
                if reached > best * (1 + 1e-6):
                    moved, best = True, reached
                    setting[i] += change
                    for k in range(count):
                        for j in range(antennas):
                            channels[k * antennas + j] += pairs[k, j, i] * change
    return best
