"""A model's weights as one vector, and as the file that a run leaves."""

import json
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from airfed.common.arrays import Real
from airfed.common.errors import BadInput

FORMAT = 1


def get_weights(model: nn.Module) -> Real:
    return np.concatenate([part.detach().numpy().ravel() for part in model.parameters()])


@torch.no_grad()
def set_weights(model: nn.Module, weights: Real) -> None:
    parameters = list(model.parameters())
    parts = torch.split(torch.tensor(weights), [part.numel() for part in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.copy_(part.view(parameter.shape))


def gradient_of(loss: torch.Tensor, model: nn.Module) -> Real:
    parts = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return np.concatenate([part.numpy().ravel() for part in parts])


def model_bytes(model: nn.Module, task: str, shape: list[int]) -> bytes:
    """A safetensors file that depends on nothing but the arguments."""
    # One entry, because the library writes several in an order that changes between calls.
    header = json.dumps({"format": FORMAT, "task": task, "shape": shape})
    return safetensors.torch.save(dict(model.state_dict()), {"airfed": header})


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
