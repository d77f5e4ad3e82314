"""Federated channel estimation: each user holds the channels of its own directions."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from airfed.common.arrays import Arrays
from airfed.common.errors import BadInput
from airfed.common.estimation.classical.lmmse import has_full_covariance, lmmse_variants
from airfed.common.estimation.data.sources import GENERATORS, Source
from airfed.common.estimation.data.training_set import TrainingSet
from airfed.common.estimation.learned.models import MODELS, build_estimator, check_memory
from airfed.common.estimation.learned.path_network import PathNetwork
from airfed.common.estimation.model import ChannelModel, Design
from airfed.common.estimation.pilots import Estimator, PilotScheme
from airfed.common.files.axis_names import FileLayout
from airfed.common.labels import ScoreStyle
from airfed.common.scenario import Scenario
from airfed.common.scenario.load import DEFAULTS
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.common.tasks.base import Sums, add_sums
from airfed.common.tasks.estimation.replies import ReplyChecks
from airfed.common.tasks.estimation.user import VALIDATION_SAMPLES, UserChannels
from airfed.common.units import to_db

SIMULATION_KEYS = ("data.rx", "data.tx", "data.array", "data.generator")
LABELS = {
    "exact": "true channels",
    "noisy": "true channels with noise at {:g} dB SNR",
    "adce": "ADCE estimates from pilots at {:g} dB SNR",
}


class EstimationTask(ReplyChecks):
    """Learn to estimate the downlink channel from the pilots."""

    score_name: ClassVar[str] = "nmse_db"

    def __init__(self, scenario: Scenario) -> None:
        _check_training(scenario)
        GENERATORS.configured(scenario.data.generator, scenario.options)
        self.scenario, self._model = scenario, MODELS[scenario.model.name]
        self._splits = cache(Source(scenario).splits)
        self._training_set = cache(self._build_training_set)
        self._design = cache(self._build_design)
        self._lmmse: dict[float, list[Estimator]] = {}

    @property
    def identically_distributed(self) -> bool:
        data = self.scenario.data
        return data.training != "federated" or (data.file is not None and data.split == "random")

    @property
    def score_style(self) -> ScoreStyle:
        label = f"NMSE at {self.scenario.evaluation.snr_db:g} dB SNR"
        return ScoreStyle(label, "dB", lower_is_better=True)

    @staticmethod
    def own_file_keys(keys: Mapping[str, Any], file: FileLayout) -> dict[str, Any]:
        if (training := keys["data.training"]) != "federated":
            raise BadInput(f"--data needs data.training = federated, but the run has {training}.")
        own: dict[str, Any] = {"data.file": file.file, "data.split": "own", "data.position": None}
        own |= {"data.variable": file.variable, "data.axes": file.axes}
        if not keys["data.file"]:
            # These describe the simulation, and a file has its own.
            own |= {name: DEFAULTS[name] for name in SIMULATION_KEYS}
            own |= {name: None for name in keys if name.startswith("options.generator.")}
            # A file alone would turn the gate on, and the model must be the server's.
            if keys["data.generator"] == DEFAULTS["data.generator"]:
                own["model.gate"] = bool(keys["model.gate"])
        return own

    def build_model(self, shape: list[int]) -> ChannelModel:
        return build_estimator(self._design(*shape))

    def prepare(self, model: ChannelModel, pooled: Arrays) -> None:
        if isinstance(model, PathNetwork) and model.gate:
            model.gate.covariance.learn(pooled)

    def load(self, user: int) -> UserChannels:
        scenario, data, own = self.scenario, self.scenario.data, self._training_set(user)
        teachers: dict[str, Sequence[int]] = {
            "federated": [user],
            "centralized": range(scenario.user_count),
            "local": [data.local_user],
        }
        taught_by = [self._training_set(teacher) for teacher in teachers[data.training]]
        if data.upload_bits:
            taught_by = [one.uploaded(data.upload_bits) for one in taught_by]

        def pooled_lmmse(pooled: Arrays, snr: float) -> list[Estimator]:
            return self._pooled_lmmse(pooled, snr, own.sounding)

        gated = self._design(*own.channels.shape[2:]).gate
        held = self._splits(user)
        parts = held.training, held.validation, held.held_out, held.origin
        return UserChannels(*parts, scenario, own, taught_by, gated, pooled_lmmse)

    def score(self, validated: Sums) -> float:
        return to_db(validated["nmse"] / validated["count"])

    def further_scores(self, validated: Sums) -> dict[str, float]:
        """The paper's RMSE: the root of the mean squared Frobenius error of a matrix."""
        return {"rmse": math.sqrt(validated["squared_error"] / validated["count"])}

    def report(self, tested: list[Sums | None]) -> dict[str, Any]:
        data, evaluation = self.scenario.data, self.scenario.evaluation
        total = add_sums([sums for sums in tested if sums])
        count, dataset_bits = total.pop("count"), total.pop("dataset_bits")
        scores = {name: to_db(error / count) for name, error in total.items()}
        names, curve = [name for name in scores if "@" not in name], evaluation.curve_snr_db
        by_snr = {
            "nmse_db" if name == "nmse" else name: [
                scores[f"{name}@{at}"] for at in range(len(curve))
            ]
            for name in names
        }
        return {
            "nmse_db": scores["nmse"],
            "nmse_db_by_user": [sums and self.score(sums) for sums in tested],
            "baselines": {name: scores[name] for name in names if name != "nmse"},
            "snr_db": evaluation.snr_db,
            "test_channels": int(count),
            "dataset_bits": int(dataset_bits),
            "given": {
                "labels": LABELS[data.labels].format(data.label_snr_db),
                "noise_variance": "known" if evaluation.known_noise else "estimated",
                "training": data.training,
            },
        } | ({"by_snr": {"snr_db": list(curve)} | by_snr} if curve else {})

    def _pooled_lmmse(self, pooled: Arrays, snr: float, sounding: PilotScheme) -> list[Estimator]:
        """The filters from all users' covariances. They are built once for a process's users."""
        if snr not in self._lmmse:
            self._lmmse[snr] = lmmse_variants(pooled, snr, sounding)
        return self._lmmse[snr]

    def _build_training_set(self, user: int) -> TrainingSet:
        scenario, channels = self.scenario, self._splits(user).training
        _, subcarriers, rx, tx = channels.shape
        design, span = self._design(rx, tx), subcarriers
        if not scenario.data.wideband:
            span = min(getattr(self._model, "subcarriers", 1), subcarriers)
        return TrainingSet(channels, scenario.data, design.sounding, span, scenario.seed, user)

    def _build_design(self, rx: int, tx: int) -> Design:
        data, model = self.scenario.data, self.scenario.model
        if data.pilots and data.pilots > tx:
            raise BadInput(f"data.pilots is {data.pilots}, but {tx} antennas need at most {tx}.")
        if data.ris != "none" and rx < 3:
            raise BadInput("data.ris needs at least 2 elements. Raise data.rx.")
        can_gate = self._model is PathNetwork and data.ris == "none" and data.pilots in {None, tx}
        if model.gate and not can_gate:
            raise BadInput("model.gate needs model.name = paths, no data.ris and no data.pilots.")
        measured = data.file is not None or data.generator.lower() != "geometric"
        gate = can_gate and (measured if model.gate is None else model.gate)
        design = Design(
            rx,
            tx,
            gate=gate,
            options=self.scenario.options.get("model", {}),
            full_covariance=gate and has_full_covariance(rx * tx, self.scenario.user_count),
            **model.model_dump(exclude={"gate"}),
            **data.model_dump(
                include={"pilots", "pilot_design", "ris", "leakage", "insertion_loss"}
            ),
        )
        span = data.subcarriers if data.wideband and not data.file else 1
        entries = max(self.scenario.training.batch, VALIDATION_SAMPLES) * span * rx * tx
        check_memory(design, self.scenario.user_count, entries)
        return design


def _check_training(scenario: Scenario) -> None:
    """Error-free averaging of gradients from one pool of data is training on one machine."""
    data, uplink = scenario.data, scenario.uplink
    if data.local_user >= scenario.user_count:
        raise BadInput(
            f"data.local_user is {data.local_user}, "
            f"but the users are 0 to {scenario.user_count - 1}."
        )
    exact = (scenario.strategy, uplink.channel, uplink.bits) == ("average", "ideal", FLOAT_BITS)
    if data.training != "federated" and not exact:
        raise BadInput(
            f"data.training = {data.training} runs on one machine, with no link. Set strategy = "
            "average, uplink.channel = ideal and uplink.bits = 32."
        )
