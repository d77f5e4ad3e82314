import numpy as np
import pytest

from airfed.common.errors import BadInput
from airfed.common.link import Link
from airfed.common.scenario import load_scenario
from airfed.server.policies import POLICIES, Coverage, Policy, View
from airfed.server.scheduler import RadioScheduler
from helpers import TINY, train


def schedules(rounds, overrides=None, policy=Coverage):
    """Each round's schedule, and each user's influence in a plain majority."""
    scenario = load_scenario("default", overrides)
    scheduler = RadioScheduler(
        policy(scenario), scenario, Link.from_settings(scenario.uplink).channel
    )
    for round_ in range(1, rounds + 1):
        view = scheduler.estimate_csi(View.of_everyone(round_, 8))
        schedule = scheduler.allocate(view, scheduler.select(view))
        share = (1 - 2 * schedule.plan.ber) / np.sqrt(len(schedule.links))
        scheduler.policy.record(share, schedule.view)
        yield schedule, share


def influence(rounds, **options):
    return np.mean([share for _, share in schedules(rounds, **options)], 0)


def test_the_ris_lowers_the_measured_ber():
    link = Link.from_settings(load_scenario("default", {"uplink.vote": "majority"}).uplink)
    rng, ones, measured = np.random.default_rng(0), np.ones(5000), {}
    for solver in ("fast", "random-ris", "no-ris"):
        overrides = {"allocation.solver": solver, "radio.power_dbm": 10}
        flipped = [
            np.mean(link.encoder.decode(link.send(ones, state, rng)) < 0)
            for schedule, _ in schedules(10, overrides, Policy)
            for state in schedule.links.values()
        ]
        measured[solver] = np.mean(flipped)
    assert measured["fast"] < 0.8 * measured["random-ris"] < 0.8 * measured["no-ris"]


def test_the_papers_rule_starves_far_users_and_coverage_does_not():
    assert influence(60, policy=Policy)[4:].max() < 0.02
    served = influence(200)
    assert served.min() > 0.5 * served.max()


def test_a_blocked_user_gets_no_power():
    for schedule, _ in schedules(20, {"radio.blocked": [5]}):
        assert np.flatnonzero(~schedule.view.reachable) == [5]
        assert schedule.plan.power_w[5] == 0
        assert schedule.plan.power_w.sum() == pytest.approx(0.1)


def test_a_very_weak_user_does_not_drain_the_others():
    others = [0, 1, 2, 3, 4, 6, 7]
    weakened = influence(200, overrides={"radio.blocked": [5], "radio.blockage_db": 12})
    assert weakened[others].mean() > 0.8 * influence(200)[others].mean()


def test_an_unchanged_question_keeps_its_answer():
    (first, _), (second, _) = schedules(2, {"radio.correlation": 1}, Policy)
    assert second.plan.solution is first.plan.solution


def test_subcarriers_share_the_power():
    ((shared, _),) = schedules(1, {"radio.subcarriers": 10}, Policy)
    ((weaker, _),) = schedules(1, {"radio.power_dbm": 10}, Policy)
    assert shared.links.keys() == weaker.links.keys()
    for user, link in shared.links.items():
        assert link.amplitude == pytest.approx(weaker.links[user].amplitude)


class LowestLoss(Policy):
    needs_reports = True

    def priority(self, view):
        return {min(view.reports, key=lambda user: view.reports[user].loss)}


class Strangers(Policy):
    def priority(self, view):
        return {99}


@pytest.mark.parametrize("channel", ["radio", "ideal"])
def test_a_policy_may_choose_a_set_by_reports_which_are_counted(tmp_path, monkeypatch, channel):
    monkeypatch.setitem(POLICIES.parts, "mine", LowestLoss)
    summary = train(tmp_path, TINY | {"scheduler": "mine", "uplink.channel": channel})
    assert sum(summary["participation"]) == pytest.approx(1)
    assert summary["uplink_side_bits"] == 6 * 4 * 4 * 32


def test_a_policy_that_names_strangers_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setitem(POLICIES.parts, "mine", Strangers)
    with pytest.raises(BadInput, match=r"gave \{99\} in round 1"):
        train(tmp_path, TINY | {"scheduler": "mine"})
