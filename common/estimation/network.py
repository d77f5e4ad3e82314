"""airfed's estimator: a pursuit with a learned array, a learned Wiener filter, and a guard."""

import numpy as np
import torch
from torch import Tensor, nn

from airfed.common.arrays import Complex, Real, power
from airfed.common.estimation.antennas import LinearArray, neighbours
from airfed.common.estimation.guard import guard
from airfed.common.estimation.pursuit import (
    Effort,
    Fit,
    PathFinder,
    atom_factors,
    normal_equations,
)

EFFORT = Effort(max_paths=12, peaks_per_stage=4, steps_per_stage=2, final_steps=4, false_alarms=0.3)
FEATURES = 6
HIDDEN = 16
BATCH = 64


class LearnedArray(nn.Module):
    """The departures of the base station's array from an ideal one; all zero at first."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_gain = nn.Parameter(torch.zeros(size, 2))
        self.coupling = nn.Parameter(torch.zeros(2, size, 2))
        self.offset = nn.Parameter(torch.zeros(size))
        self._nominal = torch.tensor(LinearArray.ideal(size).position)
        self._neighbours = torch.tensor(neighbours(size))

    def forward(self) -> LinearArray:
        # Halved, a step in position turns the phase about as far as a step in gain does.
        return LinearArray(
            self._nominal + self.offset / 2,
            torch.view_as_complex(self.log_gain.double()).exp(),
            torch.view_as_complex(self.coupling.double()) * self._neighbours,
            torch,
        )


class PathNetwork(nn.Module):
    """Estimates (sample, rx, tx) channels from pilots.

    The pursuit proposes paths, also doubtful ones. One small network, shared by all paths,
    gives each a prior variance for its atom and one for its slopes, which absorb a neighbour
    too close to resolve. The Wiener filter for those priors is then solved exactly.
    """

    def __init__(self, tx: int) -> None:
        super().__init__()
        self.array = LearnedArray(tx)
        self.hidden = nn.Linear(FEATURES, HIDDEN)
        self.prior = nn.Linear(HIDDEN, 2)
        nn.init.zeros_(self.prior.weight)
        nn.init.zeros_(self.prior.bias)

    def forward(self, pilots: Complex) -> Tensor:
        """The estimate before the guard, for pilots that hold noise of unit variance."""
        learned = self.array()
        fields = (learned.position, learned.gain, learned.coupling)
        frozen = LinearArray(*(field.detach().numpy() for field in fields))
        user = LinearArray.ideal(pilots.shape[1])
        find = PathFinder(user, frozen, EFFORT)
        frequencies, features, untrained = _describe([find(sample) for sample in pilots])

        correction = self.prior(nn.functional.silu(self.hidden(torch.tensor(features))))
        deviation = torch.tensor(untrained) * torch.exp(6 * torch.tanh(correction / 3))
        deviation = deviation.mT[:, [0, 1, 1]].flatten(1)
        rx = torch.tensor(user.response_and_slope(frequencies[:, 0]))
        tx = learned.response_and_slope(torch.tensor(frequencies[:, 1]))
        gram, correlation = normal_equations(torch.tensor(pilots), rx, tx)
        whitened = deviation[:, :, None] * gram * deviation[:, None] + torch.eye(gram.shape[-1])
        weights = deviation * torch.linalg.solve_ex(whitened, deviation * correlation).result
        at_rx, at_tx = atom_factors(frequencies.shape[-1])
        estimates: Tensor = (rx[:, at_rx].mT * weights[:, None]) @ tx[:, at_tx]
        return estimates

    def estimate(self, pilots: Complex, noise_var: Real) -> Complex:
        """Channel estimates from pilots of any scale, given each sample's noise variance."""
        starts = range(BATCH, len(pilots), BATCH)
        batches = map(self.stages, np.split(pilots, starts), np.split(noise_var, starts))
        return np.concatenate([guarded for guarded, _ in batches])

    @torch.inference_mode()
    def stages(self, pilots: Complex, noise_var: Real) -> tuple[Complex, Complex]:
        """One batch's estimates, after the guard and before it."""
        deviation = np.sqrt(noise_var)[:, None, None]
        scaled = pilots / deviation
        bare = self(scaled).numpy()
        return guard(scaled, bare) * deviation, bare * deviation


def _describe(fits: list[Fit]) -> tuple[Real, Real, Real]:
    """Frequencies, features and untrained prior deviations; absent paths get a deviation of 0."""
    most = max(1, *(len(fit.gains) for fit in fits))
    frequencies = np.zeros((len(fits), 2, most))
    features = np.zeros((len(fits), most, FEATURES), np.float32)
    deviations = np.zeros((len(fits), most, 2))
    for sample, fit in enumerate(fits):
        if not (paths := len(fit.gains)):
            continue
        energy = power(fit.gains)
        # What the fit would lose without the path, which is small if others can stand in for it.
        evidence = energy / fit.inverse.diagonal().real
        unexplained = power(fit.leftover[paths:]).reshape(2, paths).sum(0)
        norms = fit.gram.diagonal().real[:paths]
        overlap = power(fit.gram[:paths, :paths]) / np.outer(norms, norms) - np.eye(paths)
        levels = [energy, evidence, unexplained, overlap @ energy, np.full(paths, energy.max())]
        frequencies[sample, :, :paths] = fit.frequencies
        features[sample, :paths, :-1] = np.log1p(np.abs(levels)).T / 2 - 1.5
        features[sample, :paths, -1] = 4 * paths / EFFORT.max_paths - 2
        deviations[sample, :paths] = np.sqrt(np.transpose([energy, 0.05 * unexplained]))
    return frequencies, features, deviations
