from copy import deepcopy

import pytest
import torch

from airfed.common.tasks.fashion_network import QuickCnn, paper_cnn


@pytest.mark.parametrize("batch", [1, 7, 32, 100])
@pytest.mark.parametrize("training", [True, False])
def test_the_quick_kernels_compute_what_pytorch_does(batch, training):
    torch.manual_seed(batch)
    quick = QuickCnn(*paper_cnn()).train(training)
    plain = torch.nn.Sequential(*deepcopy(list(quick))).double().train(training)
    images, labels = torch.randn(batch, 1, 28, 28), torch.randint(10, (batch,))
    images[..., :12, :] = -0.8  # A flat background ties the entries that are pooled.

    logits, expected = quick(images), plain(images.double())
    for outputs in (logits, expected):
        torch.nn.functional.cross_entropy(outputs, labels).backward()
    close = {"check_dtype": False, "atol": 2e-5, "rtol": 1e-3}
    torch.testing.assert_close(logits, expected, **close)
    torch.testing.assert_close(quick.state_dict(), plain.state_dict(), **close)
    gradients = ([part.grad for part in model.parameters()] for model in (quick, plain))
    torch.testing.assert_close(*gradients, **close)
