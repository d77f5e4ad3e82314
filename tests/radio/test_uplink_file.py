import json
import shlex

import numpy as np
import pytest
from scipy.io import savemat

from airfed.common.errors import BadInput
from airfed.common.radio.file import read_uplink
from airfed.common.scenario import load_scenario
from airfed.common.scenario.load import parse_settings
from airfed.common.scenario.sections.radio_file import RadioFile
from helpers import airfed, gaussian


def links(antennas=5, elements=6):
    rng = np.random.default_rng(0)
    return {
        "direct": gaussian(rng, 3, 4, antennas),
        "device_ris": gaussian(rng, 3, 4, elements),
        "ris_bs": gaussian(rng, 4, antennas, elements),
    }


def test_the_three_formats_of_the_factory_agree(data_dir):
    names = ("uplink.npz", "uplink-v5.mat", "uplink-v73.mat")
    first, *others = (read_uplink(data_dir / "factory-60ghz" / name)[0] for name in names)
    for other in others:
        assert np.array_equal(other.received(np.ones(40)), first.received(np.ones(40)))


def test_the_three_formats_of_the_factory_give_one_allocation(data_dir):
    budget = ("--power-dbm", 30, "--noise-dbm", -100, "--json")
    plans = [
        json.loads(airfed("allocate", file, *budget).out)
        for file in (data_dir / "factory-60ghz").glob("uplink*")
    ]
    names = ("band", "power_w", "phases", "ber", "objective")
    assert len(plans) == 3
    assert all(plan[name] == plans[0][name] for plan in plans for name in names)


def test_other_names_and_axis_orders_are_declared(tmp_path):
    arrays = links()
    nested = {"Hd": arrays["direct"][:, 0].T, "Hr": arrays["device_ris"][:, 0].T}
    savemat(tmp_path / "up.mat", {"cell": nested, "G": arrays["ris_bs"].transpose(1, 2, 0)})
    layout = RadioFile(
        direct="cell.Hd(antenna, device)",
        device_ris="Hr(element device)",
        ris_bs="G(antenna, element, time)",
    )
    steps = read_uplink(tmp_path / "up.mat", layout)
    assert len(steps) == 4
    assert np.array_equal(steps[3].direct, arrays["direct"][:, :1])
    assert np.array_equal(steps[3].device_ris, arrays["device_ris"][:, :1])
    assert np.array_equal(steps[3].ris_bs, arrays["ris_bs"][3:])
    with pytest.raises(BadInput, match=r"radio\.direct"):
        read_uplink(tmp_path / "up.mat")


def test_a_planar_ris_is_named_as_such_and_read_as_inspect_says(tmp_path):
    arrays, file = links(), tmp_path / "up.npz"
    panel = {name: arrays[name].reshape(*arrays[name].shape[:2], 2, 3) for name in list(arrays)[1:]}
    np.savez(file, **arrays | panel)
    with pytest.raises(BadInput, match="rows and columns"):
        read_uplink(file)
    printed = airfed("inspect", file).out
    command = next(shlex.split(line) for line in printed.splitlines() if "airfed run" in line)
    (step,) = read_uplink(file, load_scenario("quick", parse_settings(command[3::2])).radio)
    assert all(np.array_equal(getattr(step, name), arrays[name]) for name in arrays)


def test_matlabs_dropped_trailing_axes_come_back(tmp_path):
    arrays = links(antennas=1, elements=1)
    savemat(
        tmp_path / "up.mat",
        {name: array[:, :, 0].reshape(len(array), -1) for name, array in arrays.items()},
    )
    assert np.array_equal(read_uplink(tmp_path / "up.mat")[0].ris_bs, arrays["ris_bs"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"direct": np.full((3, 4, 5), np.nan)}, "direct has 60 NaN"),
        ({"ris_bs": np.ones((4, 6, 5))}, r"ris_bs is \(4, 6, 5\); it needs \(4, 5, 6\)"),
        ({"direct": abs(links()["direct"])}, "direct is real"),
        ({"device_ris": np.ones((2, 4, 6))}, "device_ris is"),
        ({"direct": np.ones((3, 3, 4, 5)), "ris_bs": np.ones((3, 4, 5, 6))}, "3 devices or the 3"),
        ({"direct": np.zeros((3, 4, 5)), "ris_bs": np.zeros((4, 5, 6))}, "every channel is zero"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, change, cause):
    np.savez(tmp_path / "up.npz", **links() | change)
    with pytest.raises(BadInput, match=rf"up\.npz.*{cause}"):
        read_uplink(tmp_path / "up.npz")
