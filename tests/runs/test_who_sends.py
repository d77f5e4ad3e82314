"""Who sends, who counts as heard, and when a run has heard nobody."""

import numpy as np
import pytest

from airfed.common.errors import BadInput, RunFailed
from helpers import TINY, airfed, settings

RADIO = {"task": "toy_parts:Wide", "uplink.channel": "radio", "uplink.bits": 1}
STATIC = RADIO | {"radio.correlation": 1, "radio.noise_dbm": -50, "radio.power_dbm": 45}


@pytest.mark.parametrize(
    "solver",
    [
        {},
        {"allocation.solver": "no-ris", "allocation.tie_aware": True},
        {"allocation.phase_bits": 1},
        {"allocation.solver": "aircomp-sca", "uplink.channel": "aircomp"},
    ],
)
def test_all_of_a_set_send_and_are_heard(toy, solver):
    run = toy(STATIC | solver | {"users": 30, "rounds": 3, "scheduler": "toy_parts:TenInTurn"})
    assert [row["senders"] for row in run.metrics] == [10] * 3
    assert run.summary["participation"] == pytest.approx([1 / 3] * 30)


def test_a_set_holds_against_an_allocator_that_picks_one(toy, in_main):
    def first(problem, previous, rng):
        return problem.scored(problem.able[:1], [0], [1.0], np.ones(40))

    keys = {"users": 30, "scheduler": "toy_parts:TenInTurn", "allocation.solver": in_main(first)}
    assert {row["senders"] for row in toy(STATIC | keys).metrics} == {10}


def test_a_set_that_the_sub_bands_cannot_hold_is_an_error(toy):
    with pytest.raises(RunFailed, match="chose 10 users in round 1, and there are 8 sub-bands"):
        toy(STATIC | {"users": 30, "scheduler": "toy_parts:TenInTurn", "radio.bands": 8})


def test_every_user_of_a_large_static_cell_is_heard(toy):
    summary = toy(STATIC | {"users": 100, "rounds": 50, "evaluation.every": 50}).summary
    assert min(summary["participation"]) > 0
    assert summary["unheard_users"] == []


@pytest.mark.slow
def test_each_of_a_thousand_users_is_heard_again_and_again(toy):
    keys = {"users": 1000, "rounds": 220, "evaluation.every": 220, "radio.correlation": 1}
    summary = toy(RADIO | keys | {"radio.elements": 8, "radio.power_dbm": 35}).summary
    assert min(summary["participation"]) * 220 >= 2


def test_users_whose_updates_are_lost_are_billed_and_named_but_not_heard(toy):
    run = toy(
        {
            "users": 4,
            "uplink.channel": "toy_parts:LosesOddUsers",
            "radio.power_dbm": 60,
            "scheduler": "paper",
        }
    )
    assert run.summary["participation"] == [1, 0, 1, 0]
    assert run.summary["uplink_bits"] == 5 * 4 * 3 * 32
    assert "Users [1, 3] were never heard" in airfed("run", "--resume", "--out", run.path).out
    assert "Users [1, 3] were never heard" in (run.path / "report.html").read_text()


@pytest.mark.parametrize(
    "keys",
    [
        {"uplink.channel": "toy_parts:LosesAll"},
        {"allocation.device_power_dbm": [-60]},
        {"radio.power_dbm": -60, "radio.csi": "pilots"},
        {"radio.power_dbm": -60, "scheduler": "paper"},
        {"uplink.channel": "ber", "uplink.ber": 0.5},
        {"uplink.channel": "awgn", "uplink.snr_db": -60},
    ],
)
def test_a_run_in_which_nothing_arrives_fails(tmp_path, keys):
    outcome = airfed("run", "quick", *settings(TINY | keys), "--workers", 1, "--out", tmp_path)
    assert (outcome.code, "No update ever arrived" in outcome.err) == (1, True), outcome.err


def test_a_channel_that_reads_its_link_without_the_radio_is_refused(toy):
    with pytest.raises(BadInput, match="needs_radio = True"):
        toy({"uplink.channel": "toy_parts:ForgetsTheRadio", "uplink.bits": 1})
