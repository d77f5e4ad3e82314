import numpy as np
import pytest
import torch
from scipy.io import savemat

from airfed.common.errors import BadInput
from airfed.common.files.downlink import ChannelFile
from airfed.common.scenario import load_scenario
from airfed.common.scenario.sections.estimation import Data
from airfed.common.tasks import build_task
from helpers import gaussian, train, whole

CHANNELS = gaussian(np.random.default_rng(0), 40, 2, 8)


def load(file, **data):
    overrides = {"users": 2, "data.file": file} | {f"data.{key}": data[key] for key in data}
    task = build_task(load_scenario("quick", overrides))
    return [task.load(user) for user in range(2)]


def read(file, **data):
    return ChannelFile.read(Data(file=file, **data).layout)


def test_any_declared_axis_order_gives_the_same_users(tmp_path):
    np.savez(tmp_path / "a.npz", H=CHANNELS)
    savemat(tmp_path / "b.mat", {"G": CHANNELS.transpose(2, 0, 1), "position": np.ones((40, 3))})
    first, second = load(tmp_path / "a.npz"), load(tmp_path / "b.mat", axes="TX, sample, rx")
    assert np.array_equal(whole(first[1].training), whole(second[1].training))


def test_a_fifth_is_held_out_and_never_trained_on(tmp_path):
    np.savez(tmp_path / "a.npz", H=CHANNELS)
    users = load(tmp_path / "a.npz")
    parts = [
        whole(getattr(user, part))
        for user in users
        for part in ("training", "validation", "held_out")
    ]
    assert sorted(np.concatenate(parts)[:, 0, 0, 0].real) == sorted(CHANNELS[:, 0, 0].real)
    assert sum(user.held_out.shape[0] for user in users) == 8


def test_users_are_formed_by_direction(tmp_path):
    frequency = np.random.default_rng(0).permutation(np.linspace(-2, 2, 40))
    np.savez(tmp_path / "a.npz", H=np.exp(1j * frequency[:, None, None] * np.arange(8)))
    for user, side in zip(load(tmp_path / "a.npz"), (-1, 1), strict=True):
        assert np.all(side * np.angle(whole(user.training)[:, 0, 0, 1]) > -0.1)


def test_users_are_formed_by_position(tmp_path):
    corner = np.random.default_rng(0).permutation(np.arange(40) % 4)
    position = np.array([100.0 * (corner // 2), 30.0 * (corner % 2), np.ones(40)])
    savemat(tmp_path / "a.mat", {"H": CHANNELS.transpose(1, 2, 0), "rx_pos": position})
    file = read(tmp_path / "a.mat", split="position")
    shares = file.shares("position", 4, np.random.default_rng(0))
    assert [set(corner[share]) for share in shares] == [{0}, {1}, {2}, {3}]
    assert [len(share) for share in file.shares("position", 3, np.random.default_rng(0))] == [
        13,
        13,
        14,
    ]


def test_users_follow_the_user_axis_without_those_who_are_all_zero(tmp_path):
    channels = CHANNELS.reshape(4, 10, 2, 8).copy()
    channels[1], channels[2, 0] = 0, 0
    np.savez(tmp_path / "a.npz", H=channels)
    keys = {"data.file": tmp_path / "a.npz", "data.axes": "user sample rx tx", "data.split": "user"}
    scenario = load_scenario("quick", keys)
    file = ChannelFile.read(scenario.data.layout)
    assert scenario.users == 3
    assert "1 all-zero users left out; 1 all-zero samples left out" in file.reading
    last = file.shares("user", 3, np.random.default_rng(0))[2]
    assert np.array_equal(whole(file)[np.sort(last), 0], channels[3])


def test_guard_subcarriers_are_left_out(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([0 * CHANNELS, CHANNELS], -1))
    file = read(tmp_path / "a.npy", axes="sample rx tx subcarrier")
    assert np.array_equal(whole(file)[:, 0], CHANNELS)
    assert "1 all-zero subcarriers" in file.reading


@pytest.mark.slow
def test_sionnas_frequency_response_is_recognized_and_its_path_gains_are_not(tmp_path):
    sionna = pytest.importorskip("sionna.phy.channel")

    gains = torch.tensor(gaussian(np.random.default_rng(0), 6, 1, 2, 1, 8, 3, 1)).to(
        torch.complex64
    )
    delays = torch.linspace(0, 1e-6, 18).reshape(6, 1, 1, 3)
    response = sionna.cir_to_ofdm_channel(
        sionna.subcarrier_frequencies(4, 15e3), gains, delays
    ).numpy()
    np.save(tmp_path / "h.npy", response)
    # The third of four subcarriers is at the carrier, where the paths simply add up.
    expected = gains.numpy().sum(5).squeeze()
    assert whole(read(tmp_path / "h.npy"))[:, 2] == pytest.approx(expected, abs=1e-5)
    np.savez(tmp_path / "cir.npz", a=gains.numpy(), tau=delays.numpy())
    with pytest.raises(BadInput, match="ambiguous"):
        read(tmp_path / "cir.npz")


def test_measured_wifi_channels_train(tmp_path, data_dir):
    file = data_dir / "wifi-csi/intel-5300.mat"
    keys = {"data.file": file, "data.variable": "csi_scaled", "rounds": 60, "users": 2}
    keys |= {"evaluation.samples": 16, "evaluation.snr_db": 10}
    summary = train(tmp_path, keys | {"data.axes": "sample tx rx subcarrier"})
    assert summary["data"] == [
        "intel-5300.mat: csi_scaled as (26 sample, 2 tx, 3 rx, 30 subcarrier)"
    ]
    # The covariance alone, with no step taken, gains less than 0.2 dB on either.
    assert summary["nmse_db"] < min(summary["baselines"][name] for name in ("ls", "untrained")) - 1


@pytest.mark.parametrize(
    ("arrays", "data", "cause"),
    [
        ({"H": CHANNELS.transpose(1, 2, 0)}, {}, "ambiguous"),
        ({"H": CHANNELS, "G": CHANNELS}, {}, "data.variable"),
        ({"H": CHANNELS.real}, {"variable": "H"}, "is real"),
        ({"H": CHANNELS.real}, {}, "only real arrays"),
        ({"H": CHANNELS}, {"axes": "sample 2 tx"}, "picks index 2 of 2"),
        ({"H": CHANNELS}, {"axes": "sample part tx"}, "must be a real axis"),
        ({"H": CHANNELS[:0]}, {"axes": "sample rx tx"}, "empty"),
        ({"H": CHANNELS}, {"split": "position"}, "data.position"),
        (
            {"H": CHANNELS, "xy": np.ones((9, 2))},
            {"split": "position", "position": "xy"},
            "40 samples",
        ),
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
