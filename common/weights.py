"""A model's weights as one vector, and as the file that a run leaves."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import nn

from airfed.common.arrays import Arrays, Mask, Real
from airfed.common.errors import BadInput
from airfed.common.seeding import stream

FORMAT = 1


@contextmanager
def seeded_torch(rng: Generator) -> Iterator[None]:
    """PyTorch's layers draw from a global generator. Within this block it follows `rng`."""
    outside = torch.get_rng_state()
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    try:
        yield
    finally:
        torch.set_rng_state(outside)


def get_weights(model: nn.Module) -> Real:
    return np.concatenate([part.detach().numpy().ravel() for part in model.parameters()])


@torch.no_grad()
def set_weights(model: nn.Module, weights: Real) -> None:
    parameters = list(model.parameters())
    parts = torch.split(torch.tensor(weights), [part.numel() for part in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.copy_(part.view(parameter.shape))


def get_buffers(model: nn.Module) -> Arrays:
    """The buffers that belong to the model's state. The arrays share their memory."""
    if not (buffers := dict(model.named_buffers())):
        return {}
    return {name: buffers[name].numpy() for name in model.state_dict() if name in buffers}


def set_buffers(model: nn.Module, buffers: Arrays) -> None:
    for name, array in buffers.items():
        np.copyto(model.get_buffer(name).numpy(), array)


def shared_mask(model: nn.Module, seed: int, round_: int) -> Mask | None:
    """The weights that take part in a round, if the model drops the same ones for all users."""
    draw = getattr(model, "shared_mask", None)
    return np.asarray(draw(stream(seed, "mask", 0, round_))) if draw else None


def gradient_of(loss: torch.Tensor, model: nn.Module, penalty: float = 0.0) -> Real:
    """Of loss + penalty |gradient|^2, the estimation paper's loss (16)."""
    parameters = list(model.parameters())
    parts = torch.autograd.grad(loss, parameters, create_graph=penalty > 0, materialize_grads=True)
    if penalty:
        loss = loss + penalty * sum(part.square().sum() for part in parts)
        parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return np.concatenate([part.numpy().ravel() for part in parts])


def model_bytes(model: nn.Module, task: str, shape: list[int]) -> bytes:
    """A safetensors file that depends on nothing but the arguments."""
    # One entry, because the library writes several in an order that changes between calls.
    header = json.dumps({"format": FORMAT, "task": task, "shape": shape})
    state = {name: part.contiguous() for name, part in model.state_dict().items()}
    return safetensors.torch.save(state, {"airfed": header})


def read_model(path: Path) -> tuple[dict[str, torch.Tensor], str, list[int]]:
    """The state, the task and the sample shape of a file from `model_bytes`."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["airfed"])
        state = safetensors.torch.load_file(path)
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise BadInput(f"{path} is not the model of a finished airfed run: {error}") from None
    if header["format"] != FORMAT:
        raise BadInput(f"{path} has format {header['format']}; this airfed reads {FORMAT}.")
    return state, header["task"], header["shape"]
