"""Federated channel estimation: each user holds the channels of its own directions."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from airfed.common.arrays import Arrays, Complex, Index, Real
from airfed.common.estimation.antennas import LinearArray
from airfed.common.estimation.file import ChannelFile, divide
from airfed.common.estimation.generator import GeometricChannels, sector_of
from airfed.common.estimation.lmmse import covariance_sums, lmmse_variants
from airfed.common.estimation.network import PathNetwork
from airfed.common.estimation.nomp import nomp
from airfed.common.estimation.pilots import Estimator, error_ratios, least_squares, observe
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.tasks.base import Description, Sums, add_sums
from airfed.common.units import from_db, to_db

Channels = GeometricChannels | Complex
"""Indexed by (realization, subcarrier), either gives an (rx, tx) matrix."""

VALIDATION_SAMPLES = 4
COVARIANCE_SAMPLES = 2000
CHUNK = 100


@dataclass(frozen=True)
class UserChannels:
    """One user's channels. Pilots are made on demand, with fresh noise each time."""

    task: "EstimationTask"
    user: int
    training: Channels
    validation: Channels
    held_out: Channels
    true_array: LinearArray | None
    origin: str

    @property
    def scenario(self) -> Scenario:
        return self.task.scenario

    def describe(self) -> Description:
        from_file = isinstance(self.training, np.ndarray)
        digest = (
            hashlib.sha256(np.asarray(self.training).tobytes()).hexdigest() if from_file else ""
        )
        return Description(
            list(self.training.shape[2:]), self.training.shape[0], digest, self.origin
        )

    def loss(self, model: PathNetwork, rng: Generator) -> Tensor:
        """The log of the squared error, so that every SNR and every channel's power count alike."""
        batch, data = self.scenario.training.batch, self.scenario.data
        channels = _pick(self.training, rng.integers(self.training.shape[0], size=batch), rng)
        snr = 10 ** (rng.uniform(data.min_snr_db, data.max_snr_db, batch) / 10)
        pilots, noise_var = observe(channels, snr, rng)
        deviation = np.sqrt(noise_var)[:, None, None]
        error = model(pilots / deviation) - torch.tensor(channels / deviation)
        return torch.view_as_real(error).square().sum((1, 2, 3)).log().mean()

    def validate(self, model: PathNetwork) -> Sums:
        channels, pilots, noise_var = self._validation_set(VALIDATION_SAMPLES)
        guarded, bare = (
            error_ratios(estimates, channels).sum() for estimates in model.stages(pilots, noise_var)
        )
        return {"count": len(channels), "nmse": float(guarded), "loss": float(bare)}

    def statistics(self) -> Arrays:
        rows = np.arange(min(self.training.shape[0], COVARIANCE_SAMPLES))
        channels = _pick(self.training, rows, self._stream("covariance"))
        return covariance_sums(channels, self.user, self.scenario.user_count)

    def test(self, model: PathNetwork, untrained: PathNetwork, pooled: Arrays) -> Sums:
        snr = from_db(self.scenario.evaluation.snr_db)
        estimators: dict[str, Estimator] = {
            "nmse": model.estimate,
            "ls": least_squares,
            "lmmse": self._best(self.task.pooled_lmmse(pooled)),
            "lmmse_per_user": self._best(lmmse_variants(self.statistics(), snr)),
            "untrained": untrained.estimate,
            "nomp": nomp,
        }
        if self.true_array:
            estimators["nomp_true_array"] = partial(nomp, tx=self.true_array)
        rng, count = self._stream("test"), self.scenario.evaluation.samples
        # Every held-out realization is used, and equally often.
        rows = np.tile(np.arange(held := self.held_out.shape[0]), max(1, count // held))
        sums = []
        for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
            channels = _pick(self.held_out, chunk, rng)
            seen = observe(channels, snr, rng)
            # Each realization counts once, however many noisy copies of it are scored.
            sums.append(
                {
                    name: float(error_ratios(estimate(*seen), channels).sum()) * held / len(rows)
                    for name, estimate in estimators.items()
                }
            )
        return add_sums(sums) | {"count": held}

    def _best(self, candidates: list[Estimator]) -> Estimator:
        """A baseline gets the variant that does best on the validation data."""
        channels, pilots, noise_var = self._validation_set(4 * VALIDATION_SAMPLES)
        return min(
            candidates,
            key=lambda estimate: error_ratios(estimate(pilots, noise_var), channels).sum(),
        )

    def _validation_set(self, count: int) -> tuple[Complex, Complex, Real]:
        rng = self._stream("validation")
        channels = _pick(self.validation, np.arange(count) % self.validation.shape[0], rng)
        return channels, *observe(channels, from_db(self.scenario.evaluation.snr_db), rng)

    def _stream(self, purpose: str) -> Generator:
        return stream(self.scenario.seed, f"{purpose} pilots", self.user)


def _pick(channels: Channels, realizations: Index, rng: Generator) -> Complex:
    """(sample, rx, tx): one subcarrier, drawn at random, of each realization."""
    return channels[realizations, rng.integers(channels.shape[1], size=len(realizations))]


class EstimationTask:
    """Learn to estimate the downlink channel from the pilots."""

    score_name: ClassVar[str] = "nmse_db"

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._pooled_lmmse: list[Estimator] = []

    @property
    def identically_distributed(self) -> bool:
        return self.scenario.data.file is not None and self.scenario.data.split == "random"

    def build_model(self, shape: list[int]) -> PathNetwork:
        return PathNetwork(tx=shape[-1])

    def load(self, user: int) -> UserChannels:
        return self._from_file(user) if self.scenario.data.file else self._simulated(user)

    def score(self, validated: Sums) -> float:
        return to_db(validated["nmse"] / validated["count"])

    def report(self, tested: list[Sums | None]) -> dict[str, Any]:
        total = add_sums([sums for sums in tested if sums])
        count = total.pop("count")
        baselines = {name: to_db(error / count) for name, error in total.items()}
        return {
            "nmse_db": baselines.pop("nmse"),
            "nmse_db_by_user": [sums and self.score(sums) for sums in tested],
            "baselines": baselines,
            "snr_db": self.scenario.evaluation.snr_db,
            "test_channels": int(count),
            "given": {"labels": "true channels", "noise_variance": "known"},
        }

    def pooled_lmmse(self, pooled: Arrays) -> list[Estimator]:
        """The filters from all users' covariances. They are built once for a process's users."""
        if not self._pooled_lmmse:
            self._pooled_lmmse = lmmse_variants(pooled, from_db(self.scenario.evaluation.snr_db))
        return self._pooled_lmmse

    def _array(self, size: int) -> LinearArray:
        if self.scenario.data.array == "imperfect":
            return LinearArray.imperfect(size, stream(self.scenario.seed, "array"))
        return LinearArray.ideal(size)

    def _simulated(self, user: int) -> UserChannels:
        scenario, data = self.scenario, self.scenario.data
        assert data.rx
        assert data.tx
        rx, tx = LinearArray.ideal(data.rx), self._array(data.tx)
        sizes = {
            "training": data.realizations,
            "validation": 4 * VALIDATION_SAMPLES,
            "test": scenario.evaluation.samples,
        }
        training, validation, held_out = (
            GeometricChannels.draw(
                stream(scenario.seed, f"{purpose} channels", user),
                rx,
                tx,
                realizations=size,
                subcarriers=data.subcarriers,
                paths=data.paths,
                sector=sector_of(user, scenario.user_count),
            )
            for purpose, size in sizes.items()
        )
        origin = f"simulated {data.rx}x{data.tx} channels, {data.array} array"
        return UserChannels(self, user, training, validation, held_out, tx, origin)

    @cached_property
    def _file(self) -> tuple[ChannelFile, list[Index]]:
        scenario = self.scenario
        file, rng = ChannelFile.read(scenario.data), stream(scenario.seed, "split")
        return file, file.shares(scenario.data.split, scenario.user_count, rng)

    def _from_file(self, user: int) -> UserChannels:
        file, shares = self._file
        array = self._array(file.channels.shape[-1])
        training, validation, held_out = (
            array.distort(file.channels[rows]) for rows in divide(shares[user])
        )
        return UserChannels(self, user, training, validation, held_out, None, file.reading)
