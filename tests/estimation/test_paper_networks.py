import numpy as np
import pytest
import torch

from airfed.common.errors import BadInput
from airfed.common.estimation import overhead
from airfed.common.estimation.learned.paper_networks import ChannelNet, SfCnn
from airfed.common.estimation.model import Batch, Design
from airfed.common.learning.weights import gradient_of
from helpers import airfed, gaussian, train

SMALL = {"data.rx": 2, "data.tx": 4, "users": 2, "model.filters": 16, "model.units": 64}


def test_the_papers_own_figures_follow_from_its_formulas():
    assert overhead.PRINTED_WEIGHTS == 600_192
    federated = overhead.federated_symbols(overhead.PRINTED_WEIGHTS, rounds=100, users=8)
    assert overhead.centralized_symbols(32, 128, 768_000) / federated == pytest.approx(
        16.4, abs=0.05
    )
    assert overhead.operations(712)["mmse"] < overhead.operations(712)["channelnet"]
    assert overhead.operations(720)["mmse"] > overhead.operations(720)["channelnet"]


def test_channelnet_as_described_has_900_times_the_printed_weights():
    with torch.device("meta"):
        model = ChannelNet(Design(32, 128))
    weights = sum(part.numel() for part in model.parameters())
    assert weights == overhead.channelnet_weights(32, 128) == 545_568_256


def test_a_size_that_memory_cannot_hold_is_refused_with_the_amount(tmp_path):
    with pytest.raises(BadInput, match=r"needs about \d+ GB"):
        train(tmp_path / "run", {"data.rx": 256, "data.tx": 1024}, "channelnet")


def test_the_shared_mask_covers_every_weight_with_a_gradient_and_half_the_dense_ones():
    rng = np.random.default_rng(0)
    model, channels = ChannelNet(Design(2, 4, filters=3, units=10)), gaussian(rng, 16, 1, 2, 4)
    mask = model.shared_mask(rng)
    gradient = gradient_of(model.loss(Batch(channels, np.ones(16), channels)), model)
    assert not gradient[~mask].any()
    assert np.sum(~mask) == 5 * (3 * 8 + 1 + 16)


def test_sf_cnn_keeps_samples_and_pairs_of_subcarriers_apart():
    model = SfCnn(Design(2, 4, filters=4)).eval()
    inputs = torch.tensor(gaussian(np.random.default_rng(0), 2, 3, 2, 4), dtype=torch.complex64)
    assert torch.allclose(model(inputs)[1:, :2], model(inputs[1:, :2]), atol=1e-6)
    assert torch.allclose(model(inputs)[:, 2:], model(inputs[:, 2:]), atol=1e-6)


@pytest.mark.parametrize("name", ["channelnet", "sf-cnn", "mlp"])
def test_each_network_learns_and_its_file_estimates(tmp_path, name):
    overrides = {"model.name": name, "rounds": 150, "evaluation.baselines": False}
    overrides |= {"training.optimizer": "adam", "training.step": 0.01}
    summary = train(tmp_path / "run", SMALL | overrides, "channelnet")
    assert summary["nmse_db"] < summary["baselines"]["untrained"] - 2

    np.savez(
        tmp_path / "in.npz", pilots=gaussian(np.random.default_rng(0), 3, 2, 4), noise_var=0.01
    )
    out = tmp_path / "out.npz"
    assert (
        airfed("estimate", tmp_path / "in.npz", "--model", tmp_path / "run", "--out", out).code == 0
    )
    assert np.load(out)["channels"].shape == (3, 2, 4)
