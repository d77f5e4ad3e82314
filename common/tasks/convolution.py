"""Convolution and pooling for layers of few channels, on (channel, row, column, image) tensors.

PyTorch's CPU kernels fill a vector with 16 channels, and the paper's network has 1, 10 and 20.
These fill it with images. They give first derivatives only.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numba import njit
from torch import Tensor

from airfed.common.arrays import Real

Function = TypeVar("Function", bound=Callable[..., None])
SIDE = 5
"""Of a filter."""


def _kernel(function: Function) -> Function:
    """Its sums may be reordered. It calls no other kernel, so cached code gives the same bits.

    Indices are unsigned, because the test for a negative one would stop vectorization.
    """
    return cast(Function, njit(cache=True, fastmath={"contract", "reassoc", "nsz"})(function))


@_kernel
def _filter(planes: Real, filters: Real, bias: Real, images: np.uintp, out: Real) -> None:
    for y in range(out.shape[1]):
        for number in range(len(out)):
            row = out[number, y]
            row.fill(bias[number])
            for channel in range(len(planes)):
                for at in range(np.uintp(len(row))):
                    total = row[at]
                    for down in range(SIDE):
                        for right in range(SIDE):
                            place = channel, np.uintp(y + down), at + np.uintp(right) * images
                            total += filters[number, channel, down, right] * planes[place]
                    row[at] = total


@_kernel
def _add_filter_gradient(planes: Real, errors: Real, images: np.uintp, out: Real) -> None:
    for y in range(errors.shape[1]):
        for channel in range(len(planes)):
            for number in range(len(errors)):
                for down in range(SIDE):
                    row, error = planes[channel, y + down], errors[number, y]
                    taps = out[number, channel, down]
                    a, b, c, d, e = taps[0], taps[1], taps[2], taps[3], taps[4]
                    for at in range(np.uintp(len(error))):
                        a += error[at] * row[at]
                        b += error[at] * row[at + images]
                        c += error[at] * row[at + np.uintp(2) * images]
                        d += error[at] * row[at + np.uintp(3) * images]
                        e += error[at] * row[at + np.uintp(4) * images]
                    taps[0], taps[1], taps[2], taps[3], taps[4] = a, b, c, d, e


@_kernel
def _pool(planes: Real, out: Real) -> None:
    for channel in range(len(out)):
        for y in range(out.shape[1]):
            upper, lower, row = planes[channel, 2 * y], planes[channel, 2 * y + 1], out[channel, y]
            for x in range(np.uintp(len(row))):
                left, right = x + x, x + x + np.uintp(1)
                for at in range(np.uintp(row.shape[1])):
                    above = np.maximum(upper[left, at], upper[right, at])
                    below = np.maximum(lower[left, at], lower[right, at])
                    row[x, at] = np.maximum(np.maximum(above, below), np.float32(0))


@_kernel
def _unpool(planes: Real, pooled: Real, errors: Real, out: Real) -> None:
    """Of equal entries, the first gets the error, which is then spent."""
    zero = np.float32(0)
    for channel in range(len(pooled)):
        for y in range(pooled.shape[1]):
            tops, unspent = pooled[channel, y], errors[channel, y]
            for down in range(2):
                row, spread = planes[channel, 2 * y + down], out[channel, 2 * y + down]
                for x in range(np.uintp(len(row))):
                    half = x // np.uintp(2)
                    for at in range(np.uintp(row.shape[1])):
                        top, error = tops[half, at], unspent[half, at]
                        won = (row[x, at] == top) & (top > zero)
                        spread[x, at] = error if won else zero
                        unspent[half, at] = zero if won else error


def _rows(planes: Tensor) -> Real:
    """Each row as its columns' images in turn."""
    return planes.numpy().reshape(*planes.shape[:2], -1)


def _filtered(planes: Tensor, filters: Real, bias: Real) -> Tensor:
    _, rows, columns, images = planes.shape
    out = torch.empty(len(filters), rows - SIDE + 1, columns - SIDE + 1, images)
    _filter(_rows(planes), filters, bias, np.uintp(images), _rows(out))
    return out


class Convolve(torch.autograd.Function):
    """As `conv2d`, without padding."""

    @staticmethod
    def forward(context: Any, planes: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(planes, filters)
        return _filtered(planes, filters.numpy(), bias.numpy())

    @staticmethod
    def backward(context: Any, errors: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (planes, filters), errors = context.saved_tensors, errors.contiguous()
        of_planes, of_filters = None, torch.zeros_like(filters)
        images = np.uintp(planes.shape[3])
        _add_filter_gradient(_rows(planes), _rows(errors), images, of_filters.numpy())
        if context.needs_input_grad[0]:
            padded = torch.nn.functional.pad(errors, (0, 0) + (SIDE - 1,) * 4)
            turned = filters.numpy()[..., ::-1, ::-1].swapaxes(0, 1).copy()
            of_planes = _filtered(padded, turned, np.zeros(len(turned), np.float32))
        return of_planes, of_filters, errors.sum((1, 2, 3))


class PoolAndRectify(torch.autograd.Function):
    """As `max_pool2d` over 2x2, then `relu`."""

    @staticmethod
    def forward(context: Any, planes: Tensor) -> Tensor:
        channels, rows, columns, images = planes.shape
        pooled = torch.empty(channels, rows // 2, columns // 2, images)
        _pool(planes.numpy(), pooled.numpy())
        context.save_for_backward(planes, pooled)
        return pooled

    @staticmethod
    def backward(context: Any, errors: Tensor) -> Tensor:
        planes, pooled = context.saved_tensors
        spread = torch.empty_like(planes)
        _unpool(planes.numpy(), pooled.numpy(), errors.numpy().copy(), spread.numpy())
        return spread


convolve: Callable[[Tensor, Tensor, Tensor], Tensor] = Convolve.apply
pool_and_rectify: Callable[[Tensor], Tensor] = PoolAndRectify.apply
