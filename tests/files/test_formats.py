import json
import resource
import shlex
import struct
import subprocess
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from airfed.common.errors import BadInput
from airfed.common.files.array_file import ArrayFile
from airfed.common.files.downlink import ChannelFile
from airfed.common.scenario import load_scenario
from airfed.common.scenario.load import parse_settings
from airfed.common.scenario.sections.estimation import Data
from helpers import AIRFED, airfed, gaussian, whole

H = gaussian(np.random.default_rng(0), 20, 2, 8, 3)
"""(sample, rx, tx, subcarrier)."""
AXES = "sample rx tx subcarrier"
HUGE = (10**5, 10**3, 10**3)


def cell(items):
    cells = np.empty((1, len(items)), object)
    for at, item in enumerate(items):
        cells[0, at] = item
    return cells


def save_v73(path, variables):
    """As MATLAB lays it out: axes reversed, complex as a compound, cells as references."""

    def put(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field, content in value.items():
                put(item, field, content)
        elif value.dtype == object:
            stash = file.require_group("#refs#")
            references = [put(stash, str(len(stash)), one).ref for one in value.T.flat]
            data = np.array(references, h5py.ref_dtype).reshape(value.T.shape)
            item, kind = group.create_dataset(name, data=data), "cell"
        elif not value.size:
            item, kind = group.create_dataset(name, data=np.uint64(value.shape)), "double"
            item.attrs["MATLAB_empty"] = 1
        else:
            parts = np.rec.fromarrays([value.T.real, value.T.imag], names="real,imag")
            data = parts if np.iscomplexobj(value) else value.T
            item, kind = group.create_dataset(name, data=data), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as header:
        header.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_h5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


WRITERS = {
    "v5.mat": savemat,
    "v73.mat": save_v73,
    "a.npz": lambda path, variables: np.savez(path, **variables),
    "a.h5": save_h5,
}
MATLAB = ["v5.mat", "v73.mat"]


def read(folder, name, variables, **keys):
    WRITERS[name](folder / name, variables)
    return ChannelFile.read(Data(file=folder / name, **keys).layout)


def holds_h(file):
    return np.array_equal(whole(file), H.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("variables", "keys"),
    [
        ({"anything": H}, {"axes": AXES}),
        ({"H": H.T}, {"axes": "subcarrier tx rx sample"}),
        ({"H_real": H.real, "H_imag": H.imag}, {"axes": AXES}),
        ({"ReH": H.real, "ImH": H.imag}, {"axes": AXES, "variable": "H"}),
        ({"I": H.real, "Q": H.imag}, {"axes": AXES, "variable": "I, Q"}),
        ({"H": np.stack([H.real, H.imag], 1)}, {"axes": "sample part rx tx subcarrier"}),
        ({"H": np.stack([0 * H, H])}, {"axes": f"1 {AXES}"}),
        ({"H": H.reshape(20, 2, 2, 4, 3)}, {"axes": "sample rx tx tx subcarrier"}),
        ({"H": H.reshape(20, 48)}, {"axes": "sample rx:2*tx*subcarrier:3"}),
        ({"H": H.reshape(20, 48, order="F").T}, {"axes": "subcarrier:3 * tx:8 * rx:2, sample"}),
        ({"H": H.view(float).reshape(20, -1)}, {"axes": "sample rx:2*tx:8*subcarrier*part"}),
        ({"H": np.stack([H / 2, H / 4, H / 4], 1)}, {"axes": "sample path rx tx subcarrier"}),
        ({"H": H.reshape(4, 5, 2, 8, 3)}, {"axes": f"sample {AXES}"}),
    ],
)
def test_every_format_and_layout_gives_the_same_channels(tmp_path, name, variables, keys):
    assert holds_h(read(tmp_path, name, variables, **keys))


def test_nested_names_are_given_in_full_or_by_their_end(tmp_path):
    variables = {"site/a/H/real": H.real, "site/a/H/imag": H.imag, "site/b/H": 2 * H}
    for variable in ("site/a/H", "site.a.H", "a/H"):
        assert holds_h(read(tmp_path, "a.h5", variables, variable=variable, axes=AXES))
    with pytest.raises(BadInput, match="H could be"):
        read(tmp_path, "a.h5", variables, variable="H", axes=AXES)


@pytest.mark.parametrize("name", MATLAB)
@pytest.mark.parametrize("axes", [AXES, "rx tx subcarrier sample", "rx tx subcarrier"])
def test_cells_are_named_first_or_last_or_not_at_all(tmp_path, name, axes):
    assert holds_h(read(tmp_path, name, {"csi": cell(H)}, axes=axes))


@pytest.mark.parametrize("name", MATLAB)
def test_deepmimo_needs_no_settings_and_its_blocked_users_are_counted(tmp_path, name):
    channels = [np.zeros((2, 8, 3)), *H, np.zeros((0, 0))]
    users = [{"channel": one, "loc": np.array([[at, 0.0, 2]])} for at, one in enumerate(channels)]
    station = {"user": cell(users), "loc": np.zeros((1, 3))}
    file = read(tmp_path, name, {"DeepMIMO_dataset": cell([station])}, split="position")
    assert holds_h(file)
    assert file.places[:, 0].tolist() == list(range(1, 21))
    assert "2 all-zero samples left out" in file.reading


@pytest.mark.parametrize("name", MATLAB)
def test_cells_may_differ_in_their_samples_and_in_nothing_else(tmp_path, name):
    variables = {"H": cell([H[:7], H[7:]])}
    file = read(tmp_path, name, variables, axes=f"user {AXES}")
    assert holds_h(file)
    assert np.bincount(file.owner).tolist() == [7, 13]
    with pytest.raises(BadInput, match="cells of H differ"):
        read(tmp_path, name, variables, axes="user tx rx sample subcarrier")


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name, {"H": H})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:4000])
    with pytest.raises(BadInput, match="cannot be read"):
        ArrayFile(tmp_path / name)["H"]


def test_pickled_objects_are_never_opened(tmp_path):
    np.save(tmp_path / "a.npy", {"H": H})
    with pytest.raises(BadInput, match="pickled"):
        ArrayFile(tmp_path / "a.npy")


def declare(path, shape):
    """A file of a few bytes whose header promises an array of `shape`."""
    header = {"descr": "<c16", "fortran_order": False, "shape": shape}
    if path.suffix == ".npy":
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
    elif path.suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive, archive.open("H.npy", "w") as file:
            np.lib.format.write_array_header_1_0(file, header)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("H", shape, complex, chunks=True)
    else:
        savemat(path, {"H": H[..., 0]})
        sizes = (np.int32(one).tobytes() for one in (H.shape[:3], shape))
        path.write_bytes(path.read_bytes().replace(*sizes, 1))


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        *((name, HUGE, "the limit is 268,435,456") for name in ("H.npy", "a.npz", "a.h5", "a.mat")),
        ("a.h5", (2 * 10**6, 10, 10), "can be had within ulimit -v"),
    ],
)
def test_a_small_file_that_declares_a_huge_array_is_refused_within_2_gb(
    tmp_path, name, shape, cause
):
    declare(tmp_path / name, shape)
    done = subprocess.run(
        [AIRFED, "inspect", tmp_path / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert cause in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def as_inspect_says(file):
    """What `airfed inspect` prints, and the file as read by the first command in that."""
    printed = airfed("inspect", file).out
    command = next(shlex.split(line) for line in printed.splitlines() if "airfed run" in line)
    scenario = load_scenario("quick", parse_settings(command[3::2]))
    return printed, ChannelFile.read(scenario.data.layout)


def test_the_command_that_inspect_prints_loads_the_file(tmp_path):
    savemat(file := tmp_path / "my data.mat", {"csi": cell(H), "snr": np.ones(20)})
    printed, found = as_inspect_says(file)
    assert "20 cells of 2 x 8 x 3" in printed
    assert "a guess" in printed
    assert holds_h(found)
    listed = json.loads(airfed("inspect", file, "--json").out)["arrays"]
    assert [array["name"] for array in listed] == ["csi", "snr"]


def test_inspect_says_how_to_read_a_real_half_followed_by_an_imaginary_half(tmp_path):
    flat = gaussian(np.random.default_rng(0), 12, 32 * 32)
    savemat(file := tmp_path / "flat.mat", {"HT": np.hstack([flat.real, flat.imag])})
    assert np.array_equal(whole(as_inspect_says(file)[1]), flat.reshape(12, 1, 32, 32))
    unnamed = ChannelFile.read(Data(file=file, axes="sample part*rx:16*tx").layout)
    assert np.array_equal(whole(unnamed), flat.reshape(12, 1, 16, 64))


@pytest.mark.parametrize("names", [("H_r", "H_i"), ("I", "Q"), ("Hr", "Hi")])
def test_inspect_says_how_to_join_parts_with_short_names(tmp_path, names):
    np.savez(tmp_path / "a.npz", **dict(zip(names, (H.real, H.imag), strict=True)))
    assert holds_h(as_inspect_says(tmp_path / "a.npz")[1])


def test_inspect_knows_the_five_axes_of_deepmimo_4(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([H, 1j * H], -1))
    assert holds_h(as_inspect_says(tmp_path / "a.npy")[1])


def deepmimo(channels, **fields):
    """With the channels between base stations, which DeepMIMO saves by default."""
    users = cell([{"channel": one} | fields for one in channels])
    station = {"user": users, "basestation": cell([{"channel": H[0, :, :, 0]}])}
    return {"DeepMIMO_dataset": cell([station])}


@pytest.mark.parametrize("name", MATLAB)
def test_deepmimos_default_output_has_one_subcarrier_and_needs_no_settings(tmp_path, name):
    file = read(tmp_path, name, deepmimo(H[..., 0]))
    assert np.array_equal(whole(file)[:, 0], H[..., 0])


@pytest.mark.parametrize("name", MATLAB)
def test_deepmimos_paths_are_never_taken_for_subcarriers(tmp_path, name):
    paths = [one[..., : 2 + at % 2] for at, one in enumerate(H)]
    for keys in ({}, {"variable": "user/channel"}, {"axes": AXES}):
        with pytest.raises(BadInput, match="holds paths"):
            read(tmp_path, name, deepmimo(paths, ToA=np.ones((1, 3))), **keys)
    printed, found = as_inspect_says(tmp_path / name)
    assert "holds paths" in printed
    assert whole(found)[:, 0] == pytest.approx(np.array([one.sum(-1) for one in paths]))


def test_a_workspace_opens_though_it_holds_an_object(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def flags(matlab_class):
        return element(6, struct.pack("<II", matlab_class, 0))

    # An object (class 17) is three strings and a matrix of identifiers, with no shape.
    matrix = flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"")
    names = b"".join(element(1, text) for text in (b"when", b"MCOS", b"datetime"))
    opaque = element(14, flags(17) + names + element(14, matrix + element(6, bytes(4))))
    savemat(file := tmp_path / "a.mat", {"H": H})
    saved = file.read_bytes()
    file.write_bytes(saved[:128] + opaque + saved[128:] + opaque)
    assert holds_h(ChannelFile.read(Data(file=file, axes=AXES).layout))


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ("sample rx:5*tx", "cannot multiply to 48"),
        ("sample rx:2*tx:8", "cannot multiply to 48"),
        ("sample rx*tx", "all lengths but one"),
        ("sample rx:0*tx", "a length above 0"),
    ],
)
def test_a_product_of_axes_must_fit(tmp_path, axes, cause):
    np.save(file := tmp_path / "a.npy", H.reshape(20, 48))
    with pytest.raises(BadInput, match=cause):
        ChannelFile.read(load_scenario("quick", {"data.file": file, "data.axes": axes}).data.layout)
