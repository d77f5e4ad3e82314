"""What one user does with its channels: train, validate, and test against the baselines."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from airfed.common.arrays import Arrays, Complex, Real, power
from airfed.common.estimation.classical.adce import adce
from airfed.common.estimation.classical.lmmse import GROUPS, covariance_sums, lmmse_variants
from airfed.common.estimation.classical.nomp import nomp
from airfed.common.estimation.data.bound import cramer_rao
from airfed.common.estimation.data.file_channels import FileChannels
from airfed.common.estimation.data.generator import SimulatedChannels
from airfed.common.estimation.data.sources import VALIDATION_CHANNELS, DataSplits
from airfed.common.estimation.data.training_set import TrainingSet, pick
from airfed.common.estimation.learned.covariance import prior_sums
from airfed.common.estimation.model import ChannelModel
from airfed.common.estimation.paths.pursuit import FEW_PATHS
from airfed.common.estimation.pilots import Estimator, error_ratios
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.tasks.base import Description, Sums, add_sums
from airfed.common.units import from_db

VALIDATION_SAMPLES = 4
ENTRIES_AT_ONCE = 2**19


@dataclass(frozen=True)
class UserChannels(DataSplits):
    """One user's channels. Scores are always against the true ones, whatever the labels."""

    scenario: Scenario
    own: TrainingSet
    taught_by: list[TrainingSet]
    """Its own set; for the baselines that do not federate, everyone's or one user's."""
    gated: bool
    pooled_lmmse: Callable[[Arrays, float], list[Estimator]]

    def describe(self) -> Description:
        training = self.training
        stored = isinstance(training, np.ndarray)
        digest = hashlib.sha256(np.asarray(training).tobytes()).hexdigest() if stored else ""
        digest = training.digest if isinstance(training, FileChannels) else digest
        return Description(list(training.shape[2:]), training.shape[0], digest, self.origin)

    def prior(self) -> Arrays:
        """The user's part of the covariance that the gate needs, if its data are learned from."""
        mine = [one for one in self.taught_by if self.gated and one.user == self.own.user]
        return mine[0].summed(partial(prior_sums, users=self.scenario.user_count)) if mine else {}

    def loss(self, model: ChannelModel, rng: Generator) -> Tensor:
        source = self.taught_by[rng.integers(len(self.taught_by))]
        return model.loss(source.batch(self.scenario.training.batch, rng, pooled=self.gated))

    @torch.inference_mode()
    def validate(self, model: ChannelModel) -> Sums:
        channels, seen = self._validation_set(VALIDATION_SAMPLES, self.scenario.evaluation.snr_db)
        final, bare = model.stages(*seen)
        return {
            "count": len(channels),
            "nmse": float(error_ratios(final, channels).sum()),
            "loss": float(error_ratios(bare, channels).sum()),
            "squared_error": float(power(final - channels).sum()) / channels.shape[1],
        }

    def statistics(self) -> Arrays:
        if not self.scenario.evaluation.baselines:
            return {}
        users = self.scenario.user_count
        return self.own.summed(
            partial(covariance_sums, users=users, group=self.own.user * GROUPS // users)
        )

    def test(self, model: ChannelModel, untrained: ChannelModel, pooled: Arrays) -> Sums:
        """Scores at the SNRs of the curve are named as in "ls@2", by their place in it."""
        evaluation, own = self.scenario.evaluation, self.statistics()
        tested = {
            snr_db: self._errors(self._estimators(model, untrained, pooled, own, snr_db), snr_db)
            for snr_db in dict.fromkeys((evaluation.snr_db, *evaluation.curve_snr_db))
        }
        sums = tested[evaluation.snr_db] | {"count": self.held_out.shape[0]}
        for place, snr_db in enumerate(evaluation.curve_snr_db):
            sums |= {f"{name}@{place}": error for name, error in tested[snr_db].items()}
        return sums | {"dataset_bits": self.own.bits}

    def _estimators(
        self,
        model: ChannelModel,
        untrained: ChannelModel,
        pooled: Arrays,
        own: Arrays,
        snr_db: float,
    ) -> dict[str, Estimator]:
        sounding, evaluation, snr = self.own.sounding, self.scenario.evaluation, from_db(snr_db)

        def told(model: ChannelModel) -> Estimator:
            return (
                model.estimate if evaluation.known_noise else lambda seen, _: model.estimate(seen)
            )

        estimators = {"nmse": told(model), "ls": sounding.least_squares}
        if evaluation.baselines:
            if pooled:
                estimators["lmmse"] = self._best(self.pooled_lmmse(pooled, snr), snr_db)
            estimators["lmmse_per_user"] = self._best(lmmse_variants(own, snr, sounding), snr_db)
            estimators["adce"] = partial(adce, sounding=sounding)
            few = (
                isinstance(self.held_out, SimulatedChannels)
                and self.scenario.data.paths <= FEW_PATHS
            )
            estimators["nomp"] = nominal = partial(nomp, sounding=sounding, few_paths=few)
            if isinstance(self.held_out, SimulatedChannels):
                ideal = self.scenario.data.array == "ideal"
                true = partial(nominal, tx=self.held_out.tx)
                if self.scenario.data.array != "irregular":
                    estimators["nomp_true_array"] = nominal if ideal else true
        return estimators | {"untrained": told(untrained)}

    def _errors(self, estimators: dict[str, Estimator], snr_db: float) -> Sums:
        """Each realization counts once, however many noisy copies of it are scored."""
        held_out, span, sounding = self.held_out, self.own.span, self.own.sounding
        rng, snr, (held, _, rx, tx) = self._stream("test"), from_db(snr_db), held_out.shape
        rows = np.tile(np.arange(held), max(1, self.scenario.evaluation.samples // held))
        step, sums = max(1, ENTRIES_AT_ONCE // (span * rx * tx)), []
        for chunk in np.split(rows, range(step, len(rows), step)):
            at = pick(held_out, chunk, span, rng)
            channels = held_out[at]
            seen = sounding.observe(channels, snr, rng)
            scores = {
                estimate: error_ratios(estimate(*seen), channels)
                for estimate in dict.fromkeys(estimators.values())
            }
            ratios = {name: scores[estimate] for name, estimate in estimators.items()}
            if "nomp_true_array" in estimators and isinstance(held_out, SimulatedChannels):
                ratios["cramer_rao"] = cramer_rao(held_out, chunk, at[1], sounding, snr)
            sums.append({name: float(one.sum()) * held / len(rows) for name, one in ratios.items()})
        return add_sums(sums)

    def _best(self, candidates: list[Estimator], snr_db: float) -> Estimator:
        """A baseline gets the variant that does best on the validation data."""
        count = max(VALIDATION_SAMPLES, VALIDATION_CHANNELS // self.own.span)
        channels, seen = self._validation_set(count, snr_db)
        return min(candidates, key=lambda estimate: error_ratios(estimate(*seen), channels).sum())

    def _validation_set(self, count: int, snr_db: float) -> tuple[Complex, tuple[Complex, Real]]:
        rng, validation = self._stream("validation"), self.validation
        rows = np.arange(count) % validation.shape[0]
        channels = validation[pick(validation, rows, self.own.span, rng)]
        return channels, self.own.sounding.observe(channels, from_db(snr_db), rng)

    def _stream(self, purpose: str) -> Generator:
        return stream(self.scenario.seed, f"{purpose} pilots", self.own.user)
