"""`radio.csi = tracked`, in the scheduler and in whole runs."""

from itertools import islice

import numpy as np
import pytest

from airfed.common.link import Link
from airfed.common.radio.medium import Medium
from airfed.common.scenario import load_scenario
from airfed.lab import Cell
from airfed.server.allocation import OVER_THE_AIR, SOLVERS
from airfed.server.policies import Policy, Selection, View
from airfed.server.scheduler import RadioScheduler
from airfed.server.storage.run_folder import RunFolder
from helpers import TINY, gaussian, train

TRACKED = {"radio.csi": "tracked"}
PILOT_J = 0.1 / 180e3


def new_scheduler(overrides):
    scenario = load_scenario("default", overrides)
    return RadioScheduler(Policy(scenario), scenario, Link.from_scenario(scenario).channel)


def schedules(scheduler, rounds):
    """Two users at a time, in turn."""
    users = scheduler.medium.shape[0]
    for round_ in rounds:
        view = scheduler.estimate_csi(View.of_everyone(round_, users))
        wanted = np.isin(np.arange(users), [round_ % users, (round_ + 1) % users])
        yield scheduler.allocate(view, Selection(1.0 * wanted))


def reliability(overrides, rounds=96):
    """Each user's true 1 - 2 BER and the believed one, added over the rounds after two scans."""
    scheduler = new_scheduler(overrides)
    true, believed = np.zeros((2, scheduler.medium.shape[0]))
    for schedule in islice(schedules(scheduler, range(1, rounds + 1)), 32, None):
        for user, link in schedule.links.items():
            true[user] += 1 - 2 * link.ber
            believed[user] += 1 - 2 * link.as_estimated().ber
    return true, believed


def decisions(schedule):
    """All that the base station concludes in a round."""
    view, believed = schedule.view, [link.estimated_amplitude for link in schedule.links.values()]
    known = [view.channels.direct, view.channels.ris_bs, view.best_snr, np.array(believed)]
    return [array.tobytes() for array in [*known, *schedule.plan.solution.state().values()]]


def test_allocation_cannot_read_a_true_channel(monkeypatch):
    """Played the same received pilots, a base station in another cell decides the same bits."""
    tape, sound = [], Medium.sound

    def record(*arguments):
        tape.append(sound(*arguments))
        return tape[-1].copy()

    monkeypatch.setattr(Medium, "sound", record)
    first = list(schedules(new_scheduler(TRACKED), range(1, 41)))
    monkeypatch.setattr(Medium, "sound", lambda *_: tape.pop(0))
    elsewhere = {"radio.setting": 1, "radio.correlation": 0, "radio.blocked": [0, 1, 2, 3]}
    second = list(schedules(new_scheduler(TRACKED | elsewhere), range(1, 41)))
    assert not tape
    for one, other in zip(first, second, strict=True):
        assert decisions(one) == decisions(other)
        assert all(one.links[user].ber != other.links[user].ber for user in one.links)


def test_far_users_keep_most_of_their_link_and_the_vote_knows_how_much():
    (true, believed), (perfect, _) = reliability(TRACKED), reliability({})
    random, _ = reliability(TRACKED | {"allocation.solver": "random-ris"})
    assert 0.6 * perfect[4:].sum() < true[4:].sum() < perfect[4:].sum()
    assert true[4:].sum() > 1.3 * random[4:].sum()
    assert true.sum() / believed.sum() == pytest.approx(1, abs=0.03)


def test_the_optimizer_expects_the_gain_that_the_receiver_then_has():
    """In fading without memory the mean alone is half of a direct link's power."""
    keys = {"radio.elements": 0, "radio.correlation": 0, "radio.tracking_pilots": 1000}
    planned = reached = 0
    for schedule in islice(schedules(new_scheduler(TRACKED | keys), range(1, 300)), 64, None):
        planned += schedule.plan.snr.sum()
        reached += sum(link.amplitude**2 for link in schedule.links.values())
    assert planned / reached == pytest.approx(1, abs=0.1)


def test_a_blocked_user_is_found_to_be_out_of_reach():
    for schedule in schedules(new_scheduler(TRACKED | {"radio.blocked": [5]}), range(1, 40)):
        assert np.flatnonzero(~schedule.view.reachable).tolist() == [5]


def test_weak_users_are_searched_for_and_a_blocked_one_is_given_up():
    """At 10 dBm a far user's mean direct link has an SNR near 0.007, until the RIS is aimed."""
    scheduler = new_scheduler(TRACKED | {"radio.power_dbm": 10, "radio.blocked": [0]})
    first, *_, searching, last = schedules(scheduler, range(1, 322, 32))
    assert first.view.best_snr[4:].max() < 0.025 < last.view.best_snr[4:].min()
    scan_j = 256 * PILOT_J / 10
    assert searching.pilots.energy_j[0] == pytest.approx(32 * scan_j)
    assert last.pilots.energy_j[0] == pytest.approx(scan_j)


@pytest.mark.parametrize("fading", [{}, {"radio.file_rician_db": 10}])
def test_a_ray_traced_file_is_learned_without_its_geometry(data_dir, fading):
    keys = {"radio.file": data_dir / "factory-60ghz/uplink.npz", "radio.noise_dbm": -105} | fading
    (true, believed), (perfect, _) = reliability(keys | TRACKED, 54), reliability(keys, 54)
    assert true.sum() > 0.8 * perfect.sum()
    assert true.sum() / believed.sum() == pytest.approx(1, abs=0.05)


def test_a_file_that_changes_and_has_no_structure_is_followed(tmp_path):
    direct = 1e-5 * gaussian(np.random.default_rng(0), 7, 3, 4, 5)
    np.savez(tmp_path / "up.npz", direct=direct, cascade=np.zeros((3, 4, 5, 2)))
    true, believed = reliability(TRACKED | {"radio.file": tmp_path / "up.npz"}, 200)
    assert true.sum() / believed.sum() == pytest.approx(1, abs=0.02)
    assert true.sum() > 0.9 * 168


def test_a_restored_scheduler_decides_the_same_bits():
    keys = TRACKED | {"radio.bands": 16, "radio.block_rounds": 2}
    whole, resumed = new_scheduler(keys), new_scheduler(keys)
    list(schedules(whole, range(1, 42)))
    resumed.restore({name: array.copy() for name, array in whole.state().items()})
    later = (schedules(scheduler, range(42, 70)) for scheduler in (whole, resumed))
    for one, other in zip(*later, strict=True):
        assert (decisions(one), one.links) == (decisions(other), other.links)


def test_a_resumed_run_ends_the_same(tmp_path):
    whole, folder = train(tmp_path, TINY | TRACKED), RunFolder(tmp_path)
    folder.summary_file.unlink()
    folder.checkpoint_files[0].unlink()
    resumed = train(tmp_path, TINY | TRACKED, resume=True)
    for name in ("model_sha256", "pilot_energy_j", "energy_j_by_user", "mean_ber"):
        assert resumed[name] == whole[name]


def test_every_pilot_is_counted(tmp_path):
    """One user scans 8 sub-bands in 2 x 64 pilots each, and sends 10 in each round, at its cap."""
    keys = {"users": 1, "radio.scan_pilots": 100, "radio.tracking_pilots": 10}
    summary = train(tmp_path, TINY | TRACKED | keys | {"allocation.device_power_dbm": 10})
    pilots, payload = 8 * 128 + 6 * 10, 6 * summary["weights"]
    assert summary["pilot_airtime_s"] == pytest.approx(pilots / 180e3)
    assert summary["pilot_energy_j"] == pytest.approx(pilots * PILOT_J / 10)
    assert summary["energy_j"] == pytest.approx((pilots + payload) * PILOT_J / 10)
    assert summary["energy_j_by_user"] == pytest.approx([summary["energy_j"]])


def test_a_solver_without_a_ris_spends_no_pilots_on_it():
    keys = {"allocation.solver": "no-ris", "radio.scan_pilots": 3, "radio.tracking_pilots": 1}
    (schedule,) = schedules(new_scheduler(TRACKED | keys), [1])
    pilots = 8 * 32 * 3 + len(schedule.links)
    assert schedule.pilots.energy_j.sum() == pytest.approx(pilots * PILOT_J)


@pytest.mark.parametrize(
    "solver",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name == "paper" or "-dc" in name))
        for name in SOLVERS.parts
    ],
)
def test_every_solver_delivers_on_tracked_csi(solver):
    keys = {"users": 3, "radio.bands": 3, "radio.elements": 4, "radio.power_dbm": 60}
    keys |= {"allocation.solver": solver, "strategy": "average", "uplink.bits": 32}
    keys["uplink.channel"] = "aircomp" if solver in OVER_THE_AIR else "radio"
    cell, vector = Cell("default", TRACKED | keys), np.linspace(-1, 1, 50)
    plan = cell.allocate()
    received = cell.send(plan, dict.fromkeys(plan.solution.devices.tolist(), vector))
    assert received
    for values in received.values():
        assert np.sqrt(np.mean((values - vector) ** 2)) < 0.2
