import numpy as np
import pytest

from airfed.common.link import Link
from airfed.common.scenario import load_scenario
from airfed.server.scheduler import RadioScheduler


def schedules(rounds, overrides=None, coverage=True):
    scheduler = RadioScheduler(load_scenario("default", overrides), coverage=coverage)
    for round_ in range(1, rounds + 1):
        schedule = scheduler.schedule(round_, range(8))
        scheduler.record(schedule, schedule.links)
        yield schedule


def influence(rounds, **options):
    total = np.zeros(8)
    for schedule in schedules(rounds, **options):
        for user, link in schedule.links.items():
            total[user] += (1 - 2 * link.ber) / np.sqrt(len(schedule.links))
    return total / rounds


def test_the_ris_lowers_the_measured_ber():
    link = Link.from_settings(load_scenario().uplink)
    rng, ones, measured = np.random.default_rng(0), np.ones(5000), {}
    for solver in ("fast", "random-ris", "no-ris"):
        flipped = [
            np.mean(link.encoder.decode(link.send(ones, state, rng)) < 0)
            for schedule in schedules(
                10, {"allocation.solver": solver, "radio.power_dbm": 10}, coverage=False
            )
            for state in schedule.links.values()
        ]
        measured[solver] = np.mean(flipped)
    assert measured["fast"] < 0.8 * measured["random-ris"] < 0.8 * measured["no-ris"]


def test_the_papers_rule_starves_far_users_and_coverage_does_not():
    assert influence(60, coverage=False)[4:].max() < 0.02
    served = influence(200)
    assert served.min() > 0.5 * served.max()


def test_a_blocked_user_gets_no_power_and_is_named():
    for schedule in schedules(20, {"radio.blocked": [5]}):
        assert schedule.out_of_reach == [5]
        assert schedule.plan.power_w[5] == 0
        assert schedule.plan.power_w.sum() == pytest.approx(0.1)


def test_a_very_weak_user_does_not_drain_the_others():
    others = [0, 1, 2, 3, 4, 6, 7]
    weakened = influence(200, overrides={"radio.blocked": [5], "radio.blockage_db": 12})
    assert weakened[others].mean() > 0.8 * influence(200)[others].mean()


def test_an_unchanged_question_keeps_its_answer():
    first, second = schedules(2, {"radio.correlation": 1}, coverage=False)
    assert second.plan.solution is first.plan.solution
