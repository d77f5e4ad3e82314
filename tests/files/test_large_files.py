import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from airfed.common import memory
from airfed.common.errors import BadInput, RunFailed
from airfed.common.files import scratch
from airfed.common.files.downlink import ChannelFile
from airfed.common.files.survey import Survey
from airfed.common.scenario import load_scenario
from airfed.common.scenario.sections.estimation import Data
from airfed.common.tasks import build_task
from helpers import airfed, gaussian, whole


@pytest.fixture(scope="module")
def channels():
    """19 MiB, which counts as large."""
    return gaussian(np.random.default_rng(0), 2400, 16, 64).astype(np.complex64)


@pytest.fixture(autouse=True)
def own_scratch(tmp_path, monkeypatch):
    monkeypatch.setenv(scratch.VARIABLE, str(tmp_path / "scratch"))


def save_compound(path, channels):
    with h5py.File(path, "w") as file:
        parts = np.rec.fromarrays([channels.real, channels.imag], names="real,imag")
        file.create_dataset("H", data=parts, chunks=(100, 16, 64))


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "a.npz": lambda path, array: np.savez(path, H_re=array.real, H_im=array.imag),
    "a.mat": lambda path, array: savemat(path, {"H": array}),
    "a.h5": save_compound,
}


def test_loading_all_users_allocates_less_than_the_files_size(tmp_path, channels):
    np.save(tmp_path / "a.npy", channels)
    keys = {"data.file": tmp_path / "a.npy", "data.axes": "sample rx tx"}
    task = build_task(load_scenario("default", keys))
    tracemalloc.start()
    described = [task.load(user).describe() for user in range(8)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(one.samples for one in described) == 0.7 * len(channels)
    assert peak < channels.nbytes


@pytest.mark.parametrize("name", WRITERS)
def test_a_large_file_is_gone_through_once_and_then_mapped(tmp_path, monkeypatch, channels, name):
    WRITERS[name](tmp_path / name, channels)
    layout = Data(file=tmp_path / name, axes="sample rx tx", split="random").layout
    first = ChannelFile.read(layout)
    monkeypatch.delattr(Survey, "of")
    second = ChannelFile.read(layout)
    assert second.reading == first.reading
    assert isinstance(second.stored.view.base, np.memmap)
    assert np.array_equal(whole(second)[:, 0], channels)
    unpacked = sum(file.stat().st_size for file in (tmp_path / "scratch").iterdir())
    assert unpacked // channels.nbytes == (not name.endswith(".npy"))


def test_a_covariance_summed_in_pieces_is_that_of_all_samples(tmp_path, monkeypatch, channels):
    np.save(tmp_path / "a.npy", channels[:200, :2, :8])
    user = build_task(load_scenario("quick", {"data.file": tmp_path / "a.npy", "users": 1})).load(0)
    monkeypatch.setattr("airfed.common.estimation.data.training_set.COVARIANCE_ENTRIES", 500)
    rows = whole(user.training).reshape(-1, 16)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert user.statistics()["full"] == pytest.approx(rows.T @ rows.conj())


def test_a_mapped_file_that_changes_ends_the_run_and_is_then_read_anew(tmp_path, channels):
    np.save(path := tmp_path / "a.npy", channels)
    file = ChannelFile.read(layout := Data(file=path, axes="sample rx tx").layout)
    np.save(path, channels[:-1])
    with pytest.raises(RunFailed, match="was changed"):
        whole(file)
    assert ChannelFile.read(layout).shape[0] == len(channels) - 1


def test_the_scratch_folder_goes_with_the_process_that_named_it():
    code = f"from {scratch.__name__} import *; scratch_folder().mkdir(); print(scratch_folder())"
    environment = {name: os.environ[name] for name in os.environ if name != scratch.VARIABLE}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "airfed-" in printed
    assert not Path(printed.strip()).exists()


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/", "memory.max"),
        ("0::/jobs/one", "jobs/memory.max"),
        ("3:cpu,cpuacct:/\n2:memory:/docker/abc\n0::/", "memory/memory.limit_in_bytes"),
    ],
)
def test_what_a_container_cannot_hold_is_refused_from_the_header(
    tmp_path, monkeypatch, membership, limit_file
):
    (tmp_path / "cgroup").write_text(membership)
    for name, limit in {"jobs/one/memory.max": "max", limit_file: 3 * 10**9}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("H", (2 * 10**5, 16, 64), complex, chunks=True)
    with pytest.raises(BadInput, match=r"about 3\.3 GB.*container.*Save fewer"):
        ChannelFile.read(Data(file=path).layout)
    refused = airfed("estimate", path, "--method", "ls", "--out", tmp_path / "out.npz")
    assert (refused.code, "container" in refused.err) == (2, True)
