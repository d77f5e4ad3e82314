"""Runs airfed with a stand-in for a GPU, and compares the results with the CPU's.

The stand-in computes on the CPU. Like a GPU, it refuses to mix its tensors with the CPU's, and to
hand them to NumPy.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.numpy import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from airfed.common.learning import hardware
from airfed.lab.data.estimating import read_estimator
from helpers import TINY, gaussian, train

_setup_privateuseone_for_python_backend("other")
OTHER, aten = torch.device("other", 0), torch.ops.aten
torch.autograd.set_multithreading_enabled(False)
torch.__future__.set_swap_module_params_on_conversion(True)


class Held(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    made = 0

    def __new__(cls, plain):
        layout = {"strides": plain.stride(), "storage_offset": plain.storage_offset()}
        held = cls._make_wrapper_subclass(
            cls, plain.shape, dtype=plain.dtype, device=OTHER, **layout
        )
        held.plain, Held.made = plain, Held.made + 1
        return held

    def numpy(self, *, force=False):
        return self.detach().cpu().numpy() if force else super().numpy()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return compute(operation, arguments, options or {})


class Backend(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return compute(operation, arguments, options or {})


def compute(operation, arguments, options):
    tensors = [one for one in tree_leaves((arguments, options)) if isinstance(one, torch.Tensor)]
    there = any(isinstance(one, Held) for one in tensors)
    if there and operation is not aten.copy_.default:
        assert all(isinstance(one, Held) or not one.ndim for one in tensors), operation
    if (device := options.get("device")) and device.type != "meta":
        there, options = device.type == OTHER.type, options | {"device": torch.device("cpu")}
    plain, options = tree_map_only(Held, lambda held: held.plain, (arguments, options))
    result = operation(*plain, **options)
    if operation._schema.name.endswith("_"):
        return arguments[0]
    return tree_map_only(torch.Tensor, Held, result) if there else result


def main(folder, fashion_dir):
    small = TINY | {"rounds": 2, "users": 2, "strategy": "average", "uplink.channel": "ideal"}
    small |= {"training.optimizer": "sgd", "training.step": 1e-3, "training.batch": 4}
    small |= {"model.filters": 4, "model.units": 8, "evaluation.baselines": False}
    cases = [{"model.name": name} for name in ("channelnet", "sf-cnn", "mlp")]
    cases += [{"model.gate": True}, {"task": "fashion", "images.folder": fashion_dir}]
    pilots = gaussian(np.random.default_rng(0), 3, 2, 2, 16)

    def elsewhere(model, device, place=hardware.place):
        return place(model, OTHER if device == "cuda" else device)

    with (
        mock.patch("torch.cuda.is_available", return_value=True),
        mock.patch("airfed.client.device.place", elsewhere),
        mock.patch("airfed.common.learning.hardware.place", elsewhere),
    ):
        for number, case in enumerate(cases):
            train(here := folder / f"cpu-{number}", small | case)
            with Backend():
                made = Held.made
                train(there := folder / f"cuda-{number}", small | case | {"device": "cuda"})
                assert Held.made > made
            expected, found = (load_file(one / "model.safetensors") for one in (here, there))
            for name in expected:
                np.testing.assert_allclose(found[name], expected[name], 1e-3, 1e-5, err_msg=name)
            if "task" not in case:
                with Backend():
                    estimates = read_estimator(here, device="cuda").estimate(pilots)
                np.testing.assert_allclose(estimates, read_estimator(here).estimate(pilots), 1e-3)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
