"""airfed's estimator: a pursuit with a learned array, a learned Wiener filter, and a guard."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from airfed.common.arrays import Complex, Mask, Real, power
from airfed.common.estimation.learned.beamspace_mixer import BeamspaceMixer
from airfed.common.estimation.learned.learned_array import LearnedArray
from airfed.common.estimation.learned.residual_correction import (
    FEWEST_ENTRIES,
    guard,
    residual_correction,
)
from airfed.common.estimation.model import Batch, ChannelModel, Design
from airfed.common.estimation.noise import ROUNDING, estimate_noise_var
from airfed.common.estimation.paths.batch_pursuit import find_paths, unknowns
from airfed.common.estimation.paths.cascade import CascadeModel
from airfed.common.estimation.paths.fit import Fit, atom_factors, normal_equations
from airfed.common.estimation.pilots import from_taps, mean_power, per_sample, to_taps
from airfed.common.radio.antennas import LinearArray

MOST_PATHS = 12
"""Chosen by hand: room for the default 5 and for doubtful ones. Time grows with the cube."""
MOST_RICH_PATHS = 20
"""Chosen by hand, for the richer channels of files and other generators."""
FEATURES = 6
"""As many as `_describe` makes."""
HIDDEN = 16
"""Chosen by hand: each unit costs 9 bits of every vote."""
MOST_FITTED_SNR = 10.0
"""With no labels, pilots are fitted as if their subcarriers together had no higher SNR, or else
false paths would hide the array's errors. Chosen by hand: a lower one misses true paths."""


class PathNetwork(ChannelModel):
    """Estimates channels as paths, whose directions all delay taps share.

    The pursuit proposes paths, also doubtful ones. One small network, shared by all paths and
    taps, gives each a prior variance for its atom and one for its slopes, which absorb a
    neighbour too close to resolve. The Wiener filter for those priors is then solved exactly.
    What paths cannot describe is left to the gate, if there is one, and then to the guard.
    """

    uses_noise_var = True

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.array = LearnedArray(design.tx, patterns=design.patterns, scaled=design.in_ensemble)
        if design.has_labels:
            self.hidden = nn.Linear(FEATURES, HIDDEN)
            self.prior = nn.Linear(HIDDEN, 2)
            nn.init.zeros_(self.prior.weight)
            nn.init.zeros_(self.prior.bias)
        self.gate = None
        self._most_paths = MOST_RICH_PATHS if design.gate or design.in_ensemble else MOST_PATHS
        if design.gate:
            self.gate = BeamspaceMixer(design.rx, design.tx, full_covariance=design.full_covariance)
            self.activations = 600
        patterns = design.sounding.patterns
        self._surface = None if patterns is None else CascadeModel(patterns)
        self._frozen = LinearArray.ideal(design.tx)
        self.takes_any_rx = patterns is None and not design.gate
        self._user = LinearArray.ideal(1 if self._surface else design.rx)

    def accelerated(self) -> list[nn.Module]:
        """What a GPU takes. The pursuit and the filters are many small steps, in NumPy."""
        return [layer for layer in self.modules() if isinstance(layer, nn.Linear)]

    def loss(self, batch: Batch) -> Tensor:
        """The log of the squared error, so that every SNR and every channel's power count alike."""
        deviation = per_sample(np.sqrt(batch.noise_var), batch.pilots)
        labels = to_taps(batch.labels / deviation)
        losses = [
            _log_error(estimates, labels)
            for estimates in self(to_taps(batch.pilots / deviation), batch.pooled)
        ]
        return sum(losses[1:], losses[0])

    def loss_without_labels(self, pilots: Complex, noise_var: Real, rng: Generator) -> Tensor:
        """The log of what the paths leave of the pilots, which is least for the true array.

        That needs no added noise. It cannot teach the priors, which it would widen without end,
        so a model that trains this way has no network for them.
        """
        noise_var = np.maximum(noise_var, mean_power(pilots) * pilots.shape[1] / MOST_FITTED_SNR)
        taps = to_taps(pilots / per_sample(np.sqrt(noise_var), pilots))
        sounding = self.design.sounding
        seen = self(taps)[0]
        if sounding.precoder is not None:
            seen = seen @ torch.from_numpy(sounding.precoder)
        if sounding.patterns is not None:
            seen = torch.from_numpy(sounding.patterns) @ seen
        return _log_error(seen, taps)

    def stages(self, pilots: Complex, noise_var: Real) -> tuple[Complex, Complex]:
        deviation = per_sample(np.sqrt(noise_var), pilots)
        taps = to_taps(pilots * (1 / deviation))
        found, fitted = self._stages(taps)
        stages = [stage.numpy() for stage in found]
        guarded = stages[-1]
        # On the smallest arrays the guard returns the pilots, which a gate can choose by itself.
        if self.gate is None or taps[0, 0].size >= FEWEST_ENTRIES:
            guarded = guard(guarded, taps, self.design.sounding, fitted)
        return from_taps(guarded) * deviation, from_taps(stages[0]) * deviation

    def sparse_estimate(self, taps: Complex) -> tuple[Tensor, Real]:
        """The paths' estimate from pilots with unit noise, and how many unknowns each has."""
        tx = self._as_arrays(learned := self.array())
        user = self._user if taps.shape[2] == self._user.size else LinearArray.ideal(taps.shape[2])
        frequencies, live = find_paths(taps, user, tx, self._most_paths)
        return self._filter(taps, learned, tx, user, frequencies, live), unknowns(live, taps)

    def noise_var(self, pilots: Complex) -> Real:
        """The learned array and the learned covariance also show where a channel is weak."""
        found = estimate_noise_var(pilots, None if self._surface else self._as_arrays(self.array()))
        if self.gate is None:
            return found
        total, told = mean_power(pilots), self.gate.covariance.noise_var(pilots)
        # A covariance that is nearly white allows no noise at all. A sample that is far from white
        # then tells more itself, though its weakest beams hold signal too.
        told = np.where((told < 1e-7 * total) & (found < total / 4), found / 2, told)
        noise_var: Real = np.maximum(np.minimum(found, told), ROUNDING * total)
        return noise_var

    def forward(self, taps: Complex, pooled: Complex | None = None) -> list[Tensor]:
        """The path estimate, then the gate's, from (sample, tap, rx, pilot) with unit noise."""
        return self._stages(taps, pooled)[0]

    def _stages(
        self, taps: Complex, pooled: Complex | None = None
    ) -> tuple[list[Tensor], Real | float]:
        """Also the entries of noise that went into each last estimate, where that is known."""
        if self._surface:
            tx = self._as_arrays(learned := self.array())
            return [self._through(self._surface, taps, learned, tx)], 0.0
        sparse, fitted = self.sparse_estimate(taps)
        if self.gate is None:
            return [sparse], fitted[:, None] if taps.shape[1] == 1 else 0.0
        left_out = None if pooled is None else np.repeat(pooled, taps.shape[1], 0)
        each = (part.reshape(-1, *taps.shape[2:]) for part in (taps, sparse.detach().numpy()))
        return [sparse, self.gate(*each, left_out).reshape(sparse.shape)], 0.0

    def _as_arrays(self, learned: LinearArray) -> LinearArray:
        """A round's users share one array, and its beams take as long as a search."""
        old, fields = self._frozen, (learned.position, learned.gain, learned.coupling)
        position, gain, coupling = new = [field.detach().numpy() for field in fields]
        if not all(map(np.array_equal, new, (old.position, old.gain, old.coupling))):
            mixer = self.design.sounding.precoder
            pattern = None if learned.pattern is None else learned.pattern.detach().numpy()
            self._frozen = LinearArray(position, gain, coupling, mixer=mixer, pattern=pattern)
        return self._frozen

    def _through(
        self, surface: CascadeModel, pilots: Complex, learned: LinearArray, tx: LinearArray
    ) -> Tensor:
        seen = surface.cascade_pilots(pilots)
        cascade = self._filter(seen, learned, tx, *surface.fit(seen, tx))
        known = tx.mix(cascade.detach().numpy())
        seen = surface.direct_pilots(pilots, known + residual_correction(seen - known))
        paths = find_paths(seen, self._user, tx, self._most_paths)
        direct = self._filter(seen, learned, tx, self._user, *paths)
        channels: Tensor = surface.join(direct, cascade, torch)
        return channels

    def _filter(
        self,
        taps: Complex,
        learned: LinearArray,
        tx: LinearArray,
        rx: LinearArray,
        frequencies: Real,
        live: Mask,
    ) -> Tensor:
        """The Wiener estimate at the base station's antennas. `tx` is `learned` as arrays."""
        rows = taps.reshape(len(taps), -1)
        fit = Fit.of(taps, (rx, tx), frequencies, np.vecdot(rows, rows).real, live)
        features, deviation = map(
            torch.from_numpy, _describe(fit, live, math.log(rx.size * tx.size) + 5)
        )
        if self.design.has_labels:
            correction = self.prior(nn.functional.silu(self.hidden(features)))
            deviation = deviation * torch.exp(6 * torch.tanh(correction / 3))
        deviation = deviation.mT[..., [0, 1, 1], :].flatten(2)

        arriving, leaving, gram, correlation = map(
            torch.from_numpy, (fit.rx, fit.tx, fit.gram, fit.correlation)
        )
        if torch.is_grad_enabled() or tx.mixer is not None:
            leaving = learned.response_and_slope(torch.from_numpy(frequencies[:, 1]))
            seen = leaving if tx.mixer is None else leaving @ torch.from_numpy(tx.mixer)
            gram, correlation = normal_equations(torch.from_numpy(taps), arriving, seen)
        whitened = (deviation[..., None] * deviation[..., None, :]) * gram[:, None]
        whitened = whitened + torch.eye(gram.shape[-1])
        weights = deviation * torch.linalg.solve_ex(whitened, deviation * correlation).result
        at_rx, at_tx = atom_factors(fit.paths)
        columns = arriving[:, None, at_rx].mT * weights[:, :, None]
        estimates: Tensor = columns.flatten(1, 2) @ leaving[:, at_tx]
        return estimates.reshape(*taps.shape[:3], -1)


def _log_error(estimates: Tensor, targets: Complex) -> Tensor:
    errors = torch.view_as_real(estimates - torch.from_numpy(targets))
    return errors.square().sum((1, 2, 3, 4)).log().mean()


def _describe(fit: Fit, live: Mask, noise_peak: float) -> tuple[Real, Real]:
    """(sample, tap, path, ...) features, and untrained prior deviations of atoms and of slopes."""
    paths, gram = fit.paths, fit.gram[:, : fit.paths, : fit.paths]
    norms = np.linalg.diagonal(gram).real.clip(1e-9)[:, None]
    energy = power(fit.gains) * norms
    unexplained = (power(fit.leftover[..., :paths]) + power(fit.leftover[..., paths:])) / norms
    overlap = power(gram) / (norms * norms.mT) * (1 - np.eye(paths))
    strongest, count = energy.max(-1, keepdims=True), live.sum(1)[:, None, None]
    levels = np.broadcast_arrays(energy, fit.evidence, unexplained, energy @ overlap, strongest)
    features = [*(np.log1p(np.abs(levels)) / 2 - 1.5), np.broadcast_to(count / 3 - 2, energy.shape)]
    # A path no stronger than the highest peaks of noise is probably one of them.
    total = energy.sum(1, keepdims=True)
    doubt = 1 + total * np.exp((noise_peak - total) / 2)
    share = np.maximum(fit.occupancy[..., None] / doubt, 1e-3) / norms
    variances = np.stack([energy * share, 0.05 * unexplained * share], -1)
    return np.stack(features, -1, dtype=np.float32), np.sqrt(variances)
