import pytest
from hypothesis import given
from hypothesis import strategies as st

from airfed.common.errors import BadInput
from airfed.common.scenario import load_scenario, preset_names
from airfed.common.scenario.load import DEFAULTS, PATH_KEYS, parse_settings
from airfed.common.scenario.render import render
from helpers import airfed

VALUES = st.integers(-1, 40) | st.floats() | st.booleans() | st.text() | st.lists(st.integers(0, 3))


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_preset_and_a_saved_scenario_are_the_preset(tmp_path, name):
    preset, file = load_scenario(name), tmp_path / "mine.toml"
    for text in (airfed("presets", name).out, render(preset)):
        file.write_text(text)
        assert load_scenario(file) == preset


def test_the_default_has_the_link_budget_and_sizes_that_its_figures_rest_on():
    keys = load_scenario().flat()
    expected = {
        "users": 8,
        "strategy": "vote",
        "data.rx": 32,
        "data.tx": 128,
        "data.array": "imperfect",
        "radio.power_dbm": 20,
        "radio.noise_dbm": -80,
        "radio.setting": 2,
        "radio.antennas": 5,
        "radio.correlation": 0.95,
        "uplink.channel": "radio",
        "evaluation.snr_db": 20,
    }
    assert {key: keys[key] for key in expected} == expected


def test_a_file_as_windows_saves_it(tmp_path):
    text = 'rounds = 1e3\r\nstrategy = "Average"\r\n[data]\r\nfile = "my data/h.mat"\r\n'
    (tmp_path / "s.toml").write_bytes(text.encode("utf-8-sig"))
    scenario = load_scenario(tmp_path / "s.toml")
    assert (scenario.rounds, scenario.strategy) == (1000, "average")
    assert scenario.data.file == tmp_path / "my data/h.mat"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("rounds = 5".encode("utf-16"), "Save it as UTF-8"),
        (b'[data]\nfile = "C:\\data\\h.mat"\n', "Write paths with /"),
        ("strategy = \u201cvote\u201d\n".encode(), "straight quotes"),
        (b"[radio]\npower_dbm = 2,5\n", "power_dbm = 2,5"),
        (b"format = 2\n", "format 2"),
        (b"#" * 2**21, "over 1 MiB"),
    ],
    ids=range(6),
)
def test_a_file_that_is_not_toml_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        load_scenario(tmp_path / "s.toml")


@given(st.dictionaries(st.sampled_from(sorted(DEFAULTS.keys() - PATH_KEYS)), VALUES, max_size=3))
def test_any_settings_are_refused_or_survive_being_saved(tmp_path_factory, keys):
    try:
        scenario = load_scenario("quick", keys)
    except BadInput:
        return
    file = tmp_path_factory.getbasetemp() / "saved.toml"
    file.write_text(render(scenario), encoding="utf-8")
    assert load_scenario(file) == scenario


def test_settings_take_bare_strings():
    settings = ["data.axes=rx tx sample", "data.variable=1", "radio.blocked=[1, 2]", "seed = 3"]
    expected = {
        "data.axes": "rx tx sample",
        "data.variable": "1",
        "radio.blocked": [1, 2],
        "seed": 3,
    }
    assert parse_settings(settings) == expected


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["quik"], "Did you mean quick?"),
        (["absent.toml"], "absent.toml"),
        (["--set", "radio.powr_dbm=3"], "Did you mean radio.power_dbm?"),
        (["--set", "power_dbm=3"], "Did you mean radio.power_dbm?"),
        (["--set", "rounds"], "KEY=VALUE"),
        (["--set", "rounds=0"], "rounds is 0"),
        (["--set", "rounds=2.5"], "rounds is 2.5"),
        (["--set", "seed=true"], "seed is True"),
        (["--set", "radio.power_dbm=nan"], "radio.power_dbm is nan"),
        (["--set", "strategy=votes"], "Did you mean vote?"),
        (["--set", "allocation.solver=[fast]"], "allocation.solver"),
        (["--set", "uplink.bits=5"], "strategy = vote sends signs"),
        (["--set", "uplink.bits=20"], "uplink.bits is 20"),
        (["--set", "strategy=average", "--set", "uplink.channel=ber"], "cannot carry floats"),
        (["--set", "radio.blocked=[8]"], "names user 8"),
        (["--set", "data.file=absent.mat"], "absent.mat"),
        (["--set", "radio.file=absent.npz"], "absent.npz"),
        (["--set", "data.split=own", "--set", "data.file=h.mat"], "train on the test samples"),
        (["--resume"], "holds no run"),
    ],
)
def test_bad_input_is_named_before_anything_starts(tmp_path, arguments, named):
    outcome = airfed("run", *arguments, "--out", tmp_path / "run")
    assert outcome.code == 2
    assert named in outcome.err
    assert not (tmp_path / "run").exists()


def test_users_follow_the_radio_file_and_may_not_contradict_it(data_dir):
    file = data_dir / "factory-60ghz/uplink.npz"
    assert load_scenario("quick", {"radio.file": file}).users == 11
    assert (
        "holds 11 devices" in airfed("run", "--set", f"radio.file={file}", "--set", "users=8").err
    )
