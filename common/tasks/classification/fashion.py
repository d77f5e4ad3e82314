"""The one-bit paper's task: classifying Fashion-MNIST with its small CNN."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from airfed.common.arrays import Arrays, Index, Real
from airfed.common.errors import BadInput
from airfed.common.labels import ScoreStyle
from airfed.common.scenario import Scenario
from airfed.common.seeding import stream
from airfed.common.tasks.base import Description, Sums, add_sums
from airfed.common.tasks.classification.fashion_data import SIDE, read_fashion
from airfed.common.tasks.classification.fashion_network import CLASSES, NumpyCnn, paper_cnn

VALIDATION_IMAGES = 1100
"""Kept out of training, for all users together."""
PIXEL_MEAN, PIXEL_DEVIATION = 72.9, 90.0
"""Of the training set."""
CHUNK = 128


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]
    labels: NDArray[np.uint8]

    def __getitem__(self, rows: Index | slice) -> "Images":
        return Images(self.pixels[rows], self.labels[rows])

    @property
    def images(self) -> Real:
        """(image, 1, row, column), normalized."""
        return (self.pixels[:, None] - np.float32(PIXEL_MEAN)) / PIXEL_DEVIATION

    def tensors(self) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(self.images), torch.from_numpy(self.labels.astype(np.int64))

    @torch.inference_mode()
    def score(self, model: nn.Module) -> Sums:
        sums = []
        for start in range(0, len(self.labels), CHUNK):
            images, labels = self[start : start + CHUNK].tensors()
            logits = model(images)
            entropy = nn.functional.cross_entropy(logits, labels, reduction="sum").item()
            right = (logits.argmax(1) == labels).sum().item()
            sums.append({"count": len(labels), "right": right, "loss": entropy / math.log(CLASSES)})
        return add_sums(sums)


@dataclass(frozen=True)
class UserImages:
    batch: int
    training: Images
    validation: Images
    held_out: Images

    def describe(self) -> Description:
        return Description([SIDE, SIDE], len(self.training.labels), "", "Fashion-MNIST")

    def draw(self, rng: Generator) -> Images:
        return self.training[rng.integers(len(self.training.labels), size=self.batch)]

    def loss(self, model: nn.Module, rng: Generator) -> Tensor:
        images, labels = self.draw(rng).tensors()
        return nn.functional.cross_entropy(model(images), labels)

    def validate(self, model: nn.Module) -> Sums:
        return self.validation.score(model)

    def statistics(self) -> Arrays:
        return {}

    def test(self, model: nn.Module, untrained: nn.Module, pooled: Arrays) -> Sums:
        return self.held_out.score(model) | {"untrained": self.held_out.score(untrained)["right"]}


class NumpyImages(UserImages):
    def gradient(self, model: NumpyCnn, rng: Generator) -> tuple[Real, float]:
        batch = self.draw(rng)
        return model.gradient(batch.images, batch.labels)


def cross_entropy(sums: Sums) -> float:
    return sums["loss"] / sums["count"] * math.log(CLASSES)


class FashionTask:
    """Classify Fashion-MNIST.

    Training images are shared evenly or by class; validation and test images always evenly.
    """

    score_name: ClassVar[str] = "accuracy"
    score_style = ScoreStyle("Accuracy", "%")

    def __init__(self, scenario: Scenario) -> None:
        if scenario.data.file:
            raise BadInput("data.file holds channels, and task = fashion reads images.folder.")
        if scenario.user_count > VALIDATION_IMAGES:
            raise BadInput(
                f"users is {scenario.users}; task = fashion takes up to {VALIDATION_IMAGES}."
            )
        self.scenario = scenario
        # The penalty needs autograd's second derivatives, and a subclass may have its own model.
        plain = scenario.training.noise_penalty or type(self) is not FashionTask
        self._quick = scenario.device == "cpu" and not plain

    @property
    def identically_distributed(self) -> bool:
        return self.scenario.images.dirichlet is None

    def build_model(self, shape: list[int]) -> nn.Module:
        return NumpyCnn(*paper_cnn()) if self._quick else paper_cnn()

    def load(self, user: int) -> UserImages:
        users, folder = self.scenario.user_count, self.scenario.images.folder
        training, test = (Images(*read_fashion(part, folder)) for part in ("train", "t10k"))
        validation, shares = self._shares
        return (NumpyImages if self._quick else UserImages)(
            self.scenario.training.batch,
            training[shares[user]],
            training[validation[user::users]],
            test[user::users],
        )

    def score(self, validated: Sums) -> float:
        return validated["right"] / validated["count"]

    def further_scores(self, validated: Sums) -> dict[str, float]:
        return {"loss": cross_entropy(validated)}

    def report(self, tested: list[Sums | None]) -> dict[str, Any]:
        total = add_sums([sums for sums in tested if sums])
        return {
            "accuracy": self.score(total),
            "cross_entropy": cross_entropy(total),
            "baselines": {"untrained": total["untrained"] / total["count"]},
            "test_images": int(total["count"]),
            "given": {},
        }

    @cached_property
    def _shares(self) -> tuple[Index, list[Index]]:
        """The validation images, and each user's training images."""
        scenario, users = self.scenario, self.scenario.user_count
        labels, rng = (
            read_fashion("train", scenario.images.folder)[1],
            stream(scenario.seed, "split"),
        )
        validation, rest = np.split(rng.permutation(len(labels)), [VALIDATION_IMAGES])
        owner = np.arange(len(rest)) % users
        if scenario.images.dirichlet is not None:
            # The first images stay dealt in turn, so that no user is left with none.
            for label in range(CLASSES):
                rows = users + np.flatnonzero(labels[rest[users:]] == label)
                chances = rng.dirichlet(np.full(users, scenario.images.dirichlet))
                owner[rows] = rng.choice(users, len(rows), p=chances)
        return validation, [rest[owner == user] for user in range(users)]
