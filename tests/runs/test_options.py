"""The options of a round, each against what it should come to."""

import csv

import numpy as np
import pytest
import torch
from flwr.app import Context, Message, RecordDict

from airfed.client.mods import downlink_mod, uplink_mod
from airfed.common.learning.weights import gradient_of
from airfed.common.link import Link, LinkState
from airfed.common.protocol.flower_private import act_as_server
from airfed.common.protocol.messages import Broadcast, Setup, Update, UplinkGrant, read, records
from airfed.common.protocol.records import flatten, to_record
from airfed.common.scenario import load_scenario
from airfed.server.rule import RoundFacts
from airfed.server.storage.run_folder import RunFolder
from airfed.server.strategies import MajorityVote
from helpers import TINY, train

AVERAGE = {"strategy": "average", "uplink.channel": "ideal"}
WEIGHTS = np.random.default_rng(0).normal(size=2000).astype(np.float32)


class Device:
    """The two mods around a handler whose gradient is the weights that it is given."""

    def __init__(self, overrides):
        self.scenario = load_scenario("quick", AVERAGE | {"training.clip_norm": 0} | overrides)
        setup = records(Setup(self.scenario.model_dump_json(), ""))
        self.context = Context(1, 2, {"partition-id": 0}, setup, {})
        act_as_server(1)

    def gradient(self, round_):
        def echo(message, context):
            return Message(RecordDict({"arrays": message.content["arrays"]}), reply_to=message)

        content = records(Broadcast(0), UplinkGrant(round_, [1.0, 0.0, 1.0]))
        if round_ == 1:
            content.update({"arrays": to_record({"w": WEIGHTS}), "buffers": to_record({})})
        reply = downlink_mod(
            Message(content, 2, "train"), self.context, lambda *sent: uplink_mod(*sent, echo)
        )
        encoder = Link.from_settings(self.scenario.uplink).encoder
        return encoder.decode(read(Update, reply.content).signal(len(WEIGHTS)))


def test_downlink_noise_corrupts_a_copy_and_not_the_replica():
    device = Device({"downlink.channel": "awgn", "downlink.snr_db": 10})
    errors = [np.var(device.gradient(round_) - WEIGHTS) for round_ in range(1, 20)]
    assert errors == pytest.approx([0.1] * 19, rel=0.15)
    assert np.array_equal(flatten(device.context.state["arrays"]), WEIGHTS)


def test_error_feedback_makes_up_for_the_quantizer_and_repeats_a_round_alike():
    plain, fed = (Device({"uplink.bits": 3, "uplink.error_feedback": on}) for on in (False, True))
    plain_error, fed_error = (
        np.std(np.mean([device.gradient(round_) for round_ in range(1, 151)], 0) - WEIGHTS)
        for device in (plain, fed)
    )
    assert fed_error < plain_error / 30
    assert np.array_equal(fed.gradient(151), fed.gradient(151))


@pytest.mark.parametrize(("step", "converges"), [(1 / (1.1 * 10), False), (1 / (3 * 10), True)])
def test_the_regularized_loss_needs_a_smaller_step_than_the_paper_says(step, converges):
    """For beta x^2 / 2 its smoothness is beta (1 + 2 penalty beta), not beta (1 + penalty)."""
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    gradient = gradient_of(10 * model.weight.sum() ** 2 / 2, model, penalty=0.1)
    assert gradient == pytest.approx(10 * (1 + 2 * 0.1 * 10))
    assert (abs(1 - step * gradient[0]) < 1) == converges


def test_weighted_and_soft_votes_err_less_than_a_majority():
    links = dict(enumerate(map(LinkState.known, [1.5, 0.5, 0.4, 0.3, 0.3])))
    errors = {}
    for kind in ("majority", "weighted", "soft"):
        vote = MajorityVote(load_scenario("quick", {"uplink.vote": kind, "uplink.dither": 0}))
        vote.begin(1, RoundFacts(reliability={user: 1 - 2 * links[user].ber for user in links}))
        link, rng = Link.from_settings(vote.scenario.uplink), np.random.default_rng(0)
        own = {user: rng.random(50_000) - 0.3 for user in links}
        heard = {user: link.send(own[user], links[user], rng) for user in links}
        tally = vote.tally({user: link.decode(heard[user]) for user in links})
        errors[kind] = np.mean(tally < 0)
    assert errors["soft"] + 0.005 < errors["weighted"] < errors["majority"] - 0.005


@pytest.mark.parametrize(
    "overrides",
    [
        AVERAGE | {"uplink.bits": 2, "uplink.error_feedback": True, "training.local_steps": 2},
        {"radio.block_rounds": 3, "radio.csi": "error", "uplink.modulation": "16qam"},
        {"uplink.channel": "aircomp", "allocation.solver": "aircomp-sca"},
        {"one_cell": True},
    ],
)
def test_all_state_is_in_the_checkpoint(tmp_path, overrides):
    whole, folder = train(tmp_path, TINY | overrides), RunFolder(tmp_path)
    folder.summary_file.unlink()
    folder.checkpoint_files[0].unlink()
    resumed = train(tmp_path, TINY | overrides, resume=True)
    assert (resumed["model_sha256"], resumed["energy_j"]) == (
        whole["model_sha256"],
        whole["energy_j"],
    )


def test_each_round_records_the_theorems_factors(quick_run):
    with (quick_run[0] / "metrics.csv").open() as file:
        row = list(csv.DictReader(file))[-1]
    senders, reliability = int(row["senders"]), 1 - 2 * float(row["mean_ber"])
    assert float(row["factor_b"]) == pytest.approx(1 / (senders**0.5 * reliability))
    assert float(row["factor_a"]) >= float(row["factor_a_tight"]) >= 1


def test_pilots_and_modulation_change_the_airtime(tmp_path):
    overrides = {"radio.csi": "pilots", "radio.pilot_repeats": 10**6, "radio.block_rounds": 3}
    summary = train(tmp_path, TINY | overrides | {"uplink.modulation": "qpsk"})
    assert summary["pilot_airtime_s"] == pytest.approx(2 * 8 * 41 * 1e6 / 180e3)
    data_s = summary["airtime_s"] - summary["pilot_airtime_s"]
    assert data_s == pytest.approx(6 * np.ceil(summary["weights"] / 2) / 180e3)
    assert summary["energy_j"] == pytest.approx(0.1 * summary["airtime_s"])
    assert summary["pilot_energy_j"] == pytest.approx(0.1 * summary["pilot_airtime_s"])
