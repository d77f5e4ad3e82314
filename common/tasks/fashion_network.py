"""The one-bit paper's network."""

from typing import Any

from torch import Tensor, nn

CLASSES = 10


def paper_cnn() -> nn.Sequential:
    """21,880 weights and 41 buffer values: the paper's q of 21,921."""
    return nn.Sequential(
        nn.Conv2d(1, 10, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(10, 20, 5),
        nn.BatchNorm2d(20),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(320, 50),
        nn.ReLU(),
        nn.Linear(50, CLASSES),
    )


class QuickCnn(nn.Sequential):
    """The layers of `paper_cnn`, on a CPU, with kernels that suit their few channels."""

    def forward(self, images: Tensor) -> Tensor:
        from airfed.common.tasks.convolution import convolve, pool_and_rectify  # Loads numba.

        layers: list[Any] = list(self)
        first, _, _, second, norm, _, _, _, hidden, _, last = layers
        planes = images.permute(1, 2, 3, 0).contiguous()
        planes = pool_and_rectify(convolve(planes, first.weight, first.bias))
        planes = convolve(planes, second.weight, second.bias)
        planes = pool_and_rectify(norm(planes.flatten(2)[None]).view_as(planes))
        logits: Tensor = last(hidden(planes.flatten(0, 2).T).relu())
        return logits
