import numpy as np
import pytest
from scipy.io import savemat

from airfed.common.errors import BadInput
from airfed.common.scenario import load_scenario
from airfed.common.tasks import build_task
from helpers import gaussian

CHANNELS = gaussian(np.random.default_rng(0), 40, 2, 8)


def load(file, **data):
    overrides = {"users": 2, "data.file": file} | {f"data.{key}": data[key] for key in data}
    task = build_task(load_scenario("quick", overrides))
    return [task.load(user) for user in range(2)]


def test_any_declared_axis_order_gives_the_same_users(tmp_path):
    np.savez(tmp_path / "a.npz", H=CHANNELS)
    savemat(tmp_path / "b.mat", {"G": CHANNELS.transpose(2, 0, 1), "position": np.ones((40, 3))})
    first, second = load(tmp_path / "a.npz"), load(tmp_path / "b.mat", axes="TX, sample, rx")
    assert np.array_equal(first[1].training, second[1].training)


def test_a_fifth_is_held_out_and_never_trained_on(tmp_path):
    np.savez(tmp_path / "a.npz", H=CHANNELS)
    users = load(tmp_path / "a.npz")
    parts = [
        getattr(user, part) for user in users for part in ("training", "validation", "held_out")
    ]
    assert sorted(np.concatenate(parts)[:, 0, 0, 0].real) == sorted(CHANNELS[:, 0, 0].real)
    assert sum(len(user.held_out) for user in users) == 8


def test_users_are_formed_by_direction(tmp_path):
    frequency = np.random.default_rng(0).permutation(np.repeat([-1.0, 1.0], 20))
    np.savez(tmp_path / "a.npz", H=np.exp(1j * frequency[:, None, None] * np.arange(8)))
    for user, expected in zip(load(tmp_path / "a.npz"), (-1, 1), strict=True):
        assert np.angle(user.training[:, 0, 0, 1]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arrays", "data", "cause"),
    [
        ({"H": CHANNELS.transpose(1, 2, 0)}, {}, "ambiguous"),
        ({"H": CHANNELS, "G": CHANNELS}, {}, "data.variable"),
        ({"H": CHANNELS.real}, {"variable": "H"}, "is real"),
        ({"H": CHANNELS}, {"variable": "h"}, "no numeric array named h"),
        ({"H": 0 * CHANNELS}, {}, "all zero"),
        ({"H": np.nan * CHANNELS}, {}, "NaN"),
        ({"H": CHANNELS}, {"axes": "rx tx"}, "names 2 axes"),
        ({"H": CHANNELS}, {"tx": 16}, "data.tx is 16"),
        ({"H": CHANNELS[:5]}, {"axes": "sample rx tx"}, "each needs 3"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, arrays, data, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(BadInput, match=cause):
        load(tmp_path / "a.npz", **data)
