import numpy as np
import pytest

from airfed.common.estimation.data.sources import Source
from airfed.common.files.copies import originals, signatures
from airfed.common.scenario import load_scenario
from helpers import gaussian, train, whole


@pytest.mark.parametrize("split", ["direction", "position", "random", "user"])
def test_no_two_parts_of_any_users_hold_copies_of_one_sample(tmp_path, split):
    rng = np.random.default_rng(0)
    factors = gaussian(rng, 200, 1, 1) * 10 ** rng.uniform(-15, 3, (200, 1, 1))
    drawn = rng.integers(100, size=200)
    channels = (gaussian(rng, 100, 2, 8)[drawn] * factors).astype(np.complex64)
    np.savez(tmp_path / "a.npz", H=channels.reshape(4, 50, 2, 8), position=rng.random((200, 2)))
    keys = {"data.file": tmp_path / "a.npz", "data.axes": "user sample rx tx", "users": 4}
    users = list(map(Source(load_scenario("quick", keys | {"data.split": split})).splits, range(4)))
    parts = [part for one in users for part in (one.training, one.validation, one.held_out)]
    rows = np.concatenate([whole(part).reshape(-1, 16) for part in parts])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert len(rows) == len(set(drawn))
    assert np.triu(abs(rows @ rows.conj().T), 1).max() < 0.9
    assert f"{200 - len(rows)} copies" in users[0].origin


@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 2, 32), (16, 8, 32)])
def test_copies_are_found_at_any_power_and_close_neighbours_are_kept(shape):
    rng = np.random.default_rng(0)
    first = gaussian(rng, 300, *shape)
    close = first + 1e-4 * gaussian(rng, *first.shape)
    rounded = first.astype(np.complex64) * gaussian(rng, 300, 1, 1, 1).astype(np.complex64)
    samples = np.concatenate([first, close, first.conj(), rounded, 1e-200j * first, 1e200 * close])
    assert originals(signatures(samples)).tolist() == [True] * 900 + [False] * 900


def test_copies_are_found_with_other_samples_sorted_between_them():
    signature = np.tile(np.random.default_rng(0).random((5, 8)), (3, 1))
    signature[:, 0] = 1
    assert originals(signature).tolist() == [True] * 5 + [False] * 10


def test_nothing_beats_least_squares_on_repeated_white_channels(tmp_path):
    np.savez(tmp_path / "a.npz", H=np.repeat(gaussian(np.random.default_rng(0), 20, 2, 32), 8, 0))
    keys = {"data.file": tmp_path / "a.npz", "users": 2, "rounds": 2, "evaluation.samples": 16}
    summary = train(tmp_path / "run", keys)
    assert min(summary["nmse_db"], *summary["baselines"].values()) > -20.4
