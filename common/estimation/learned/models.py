"""The estimators that `model.name` may name, and whether one fits in memory."""

from collections.abc import Callable
from contextlib import nullcontext

import torch

from airfed.common.estimation.learned.ensemble import Ensemble
from airfed.common.estimation.learned.paper_networks import ChannelNet, Mlp, SfCnn
from airfed.common.estimation.learned.path_network import PathNetwork
from airfed.common.estimation.model import ChannelModel, Design
from airfed.common.memory import require_memory
from airfed.common.registry import Registry

MODELS = Registry[Callable[[Design], ChannelModel]](
    "model.name",
    {
        "paths": PathNetwork,
        "ensemble": Ensemble,
        "channelnet": ChannelNet,
        "sf-cnn": SfCnn,
        "mlp": Mlp,
    },
    ChannelModel,
)
BYTES_A_WEIGHT = 56
"""The model, the server's optimizer in double precision, and a checkpoint of both."""
BYTES_A_WEIGHT_A_USER = 12
"""Its replica, and its gradient as computed, sent and decoded."""
BYTES_AN_ENTRY = 200
"""A channel entry's copies in double precision, from the label to the error."""


def build_estimator(design: Design) -> ChannelModel:
    return MODELS.configured(design.name, {"model": design.options})(design)


def check_memory(design: Design, users: int, entries: int) -> None:
    """Refuse a model that cannot be trained here on batches of so many channel entries."""
    # On the meta device weights take no memory. airfed's own models are small at any size.
    with nullcontext() if MODELS[design.name] in {PathNetwork, Ensemble} else torch.device("meta"):
        model = build_estimator(design)
    weights = sum(part.numel() for part in model.parameters())
    needed = weights * (BYTES_A_WEIGHT + BYTES_A_WEIGHT_A_USER * users)
    needed += entries * (BYTES_AN_ENTRY + 4 * model.activations)
    require_memory(
        needed,
        f"model.name = {design.name} has {weights:,} weights at {design.rx}x{design.tx}. "
        f"Training it with {users} users",
        "Lower data.rx, data.tx, model.filters, model.units or training.batch.",
    )
