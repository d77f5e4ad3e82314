import csv
import json
from pathlib import Path

import pytest
from rich.console import Console

from airfed.lab.figures import estimation
from airfed.lab.figures.catalog import FIGURES, make
from airfed.lab.figures.claims import judge
from airfed.lab.sweeps.definition import load_definition
from airfed.lab.sweeps.points import points_of
from airfed.lab.sweeps.pools import in_process
from airfed.lab.sweeps.study import Study
from airfed.server.training import TrainingLoop
from helpers import airfed

SWEPT = [name for name, figure in FIGURES.items() if not figure.formula]
COLUMNS = ("nmse_db", "baselines.lmmse", "accuracy", "cross_entropy", "mean_senders")


def points(name, **options):
    return [
        point
        for file in FIGURES[name].files
        for point in points_of(load_definition(file, **options))
    ]


def invented(file, score, seeds=1):
    """A study of the file's points, whose results are `score(labels)` or else a status."""
    definition, rows = load_definition(file, seeds=seeds), []
    for point in points_of(definition):
        value = score(point.labels)
        ended = {"status": value} if isinstance(value, str) else dict.fromkeys(COLUMNS, value)
        rows.append(point.labels | {"status": "completed"} | ended)
    return Study(definition, Path(), {"results": rows})


@pytest.mark.parametrize("name", SWEPT)
def test_a_figures_runs_are_accepted_at_both_scales_and_serve_all_its_claims(name):
    for point in points(name, seeds=1) + points(name, seeds=1, full=True):
        TrainingLoop(point.scenario)
    studies = [invented(file, lambda labels: 1.0) for file in FIGURES[name].files]
    verdicts = {judge(*claim, studies).verdict for claim in FIGURES[name].claims.items()}
    assert verdicts <= {"agrees", "differs"}


def test_the_definitions_follow_the_papers_set_up():
    by_users = [point.scenario for point in points("estimation-6", seeds=1)]
    assert {one.users * one.data.realizations for one in by_users} == {800}
    for name in ("estimation-7", "estimation-8", "estimation-9", "estimation-12", "estimation-13"):
        for one in (point.scenario for point in points(name, seeds=1)):
            up, down = (
                (link.channel, link.bits, link.snr_db, link.erasure)
                for link in (one.uplink, one.downlink)
            )
            assert up == down
    full = points("estimation-7", full=True)[0].scenario
    assert (full.data.rx, full.data.tx, full.model.filters, full.model.units) == (
        32,
        128,
        None,
        1024,
    )


@pytest.mark.parametrize(
    ("five_bits", "verdict"),
    [
        ([-9.5, -9.9], "agrees"),
        ([-9.5, -8.0], "holds with 1 of 2 seeds"),
        ([-8.0, "diverged"], "differs"),
        ([-9.5, "failed"], "not tested"),
    ],
)
def test_the_verdict_follows_the_data(five_bits, verdict):
    def score(labels):
        return five_bits[labels["seed"]] if labels["link"] == "5 bits" else -10.0

    study = invented(FIGURES["estimation-9"].files[0], score, seeds=2)
    assert judge("", estimation.bears("5 bits"), [study]).verdict == verdict


def test_the_overhead_figure_has_the_papers_numbers(tmp_path):
    found = json.loads(airfed("reproduce", "estimation-11", "--out", tmp_path, "--json").out)
    assert [one["verdict"] for one in found["findings"]["estimation-11"]] == ["agrees", "differs"]
    with (tmp_path / "estimation-11.csv").open() as file:
        totals = {row["curve"]: int(row["mean"]) for row in csv.DictReader(file)}
    assert list(totals.values())[:2] == [5 * 128 * 32 * 768_000, 2 * 600_192 * 100 * 8]


@pytest.mark.slow
def test_figures_are_made_from_real_runs_which_they_share(tmp_path):
    options = {"seeds": 1, "settings": {"rounds": 2, "evaluation.samples": 2}}
    for name in ("estimation-8", "estimation-9"):
        made = make(FIGURES[name], tmp_path, in_process, Console(quiet=True), **options)
        assert "2 rounds" in made.caption
        assert not made.errors
        assert all((tmp_path / f"{name}.{kind}").stat().st_size for kind in ("png", "pdf", "csv"))
    assert len(list((tmp_path / "runs").iterdir())) == 8 + 10 - 2


def test_a_copied_definition_is_the_same_sweep(tmp_path):
    assert airfed("reproduce", "--copy", tmp_path).code == 0
    copied = points_of(load_definition(tmp_path / "estimation-10.toml"))
    assert copied == points("estimation-10")
    assert "already holds" in airfed("reproduce", "--copy", tmp_path).err
    assert "Did you mean one-bit-3?" in airfed("reproduce", "onebit-3").err
