"""What a learning task gives the engines."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

from numpy.random import Generator
from torch import Tensor, nn

from airfed.common.arrays import Arrays

Sums: TypeAlias = dict[str, float]
"""Errors summed over a user's samples, with their number under "count"."""


@dataclass(frozen=True)
class Description:
    """All that a user tells the server about its data."""

    shape: list[int]
    """Of one sample; the same for all users."""
    samples: int
    digest: str
    """Changes when the data do, so that a resumed run can tell."""
    origin: str


class LocalData(Protocol):
    """One user's data, which never leave its device.

    It may also have `gradient(model, rng)`, which is then called in place of `loss` and autograd.
    That gives the gradient of all parameters as one vector, and the loss.
    """

    def describe(self) -> Description: ...

    def loss(self, model: Any, rng: Generator) -> Tensor:
        """Of one training batch."""

    def validate(self, model: Any) -> Sums:
        """Includes "loss", on a scale where a model that knows nothing has 1 a sample."""

    def statistics(self) -> Arrays:
        """Arrays that, summed by name over users, make the baselines that need everyone's data."""

    def test(self, model: Any, untrained: Any, pooled: Arrays) -> Sums:
        """For the model and the baselines. `pooled` is the sum of all users' `statistics`."""


class Prepared(Protocol):
    """Further, for the data of a task that has `prepare(model, pooled)`.

    The server calls that once before training, to fill the model's buffers.
    """

    def prior(self) -> Arrays:
        """Arrays that, summed by name over users, make `pooled`."""


class Task(Protocol):
    """A model, the users' data for it, and its scores. Built from the scenario on both sides.

    It may also have `further_scores(validated)`, which gives more columns for metrics.csv.
    """

    score_name: ClassVar[str]

    @property
    def identically_distributed(self) -> bool:
        """Whether any user's data can stand in for any other's."""

    def build_model(self, shape: list[int]) -> nn.Module: ...

    def load(self, user: int) -> LocalData:
        """Called on devices only."""

    def score(self, validated: Sums) -> float: ...

    def report(self, tested: list[Sums | None]) -> dict[str, Any]:
        """The summary's results, from each user's sums; None for a user who did not answer."""


def add_sums(sums: list[Sums]) -> Sums:
    """The totals of the entries that all have."""
    return {
        name: sum(one[name] for one in sums) for name in sums[0] if all(name in one for one in sums)
    }
