"""What the optimizer's options are worth, on 20 draws of the paper's Setting II.

python benchmarks/allocation.py           baselines, discrete phases, ties, warm starts
python benchmarks/allocation.py FOLDER    the solvers against FOLDER/best-known.csv
"""

import csv
import sys
import time
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from airfed.benchmarks.solvers import DRAWS, NOISE_DBM, POWERS_DBM, compare, draws, timed
from airfed.common.arrays import Real
from airfed.common.radio import UplinkChannels
from airfed.common.radio.file import read_uplink
from airfed.common.radio.medium import Medium
from airfed.common.scenario.sections.allocation import Allocation
from airfed.common.scenario.sections.radio import Radio
from airfed.server.allocation import SOLVERS, Plan, allocate
from airfed.server.allocation.problem import Problem

Cells = list[UplinkChannels]


def against_best_known(folder: Path) -> None:
    with (folder / "best-known.csv").open() as file:
        table = list(csv.DictReader(file))
    for power_dbm in POWERS_DBM:
        rows = [row for row in table if float(row["power_dbm"]) == power_dbm]
        cells = [read_uplink(folder / row["file"])[0] for row in rows]
        known = [float(row["best_known_objective"]) for row in rows]
        print(*compare(cells, power_dbm, known), sep="\n")


def baselines(cells: Cells) -> None:
    for solver in [name for name in SOLVERS.parts if name not in {"paper", "thorough"}]:
        timed(cells[0], 45, solver)
        runs = [timed(cell, 45, solver) for cell in cells]
        senders = np.mean([np.count_nonzero(plan.power_w) for plan, _ in runs])
        print(f"{solver}: {senders:.1f} senders, {1e3 * np.mean([t for _, t in runs]):.1f} ms")


def discrete_phases(cells: Cells) -> None:
    def objectives(**options: Any) -> Real:
        return np.array([allocate(cell, 45, NOISE_DBM, **options).objective for cell in cells])

    for bits in (1, 2, 3):
        for way in ("projection", "search"):
            loss = np.mean(objectives(phase_bits=bits, discrete=way) / objectives() - 1)
            print(f"{bits} bits by {way}: b rises by {loss:.1%}")


def vote_error(plan: Plan, own_error: float) -> float:
    """Exactly, for a majority with a coin for ties."""
    wrong = own_error + (1 - 2 * own_error) * plan.ber[plan.band >= 0]
    chances = reduce(np.convolve, ([1 - chance, chance] for chance in wrong), np.ones(1))
    return float(chances @ np.heaviside(2 * np.arange(len(chances)) - len(wrong), 0.5))


def ties(cells: Cells) -> None:
    """The power that tie-aware plans save at equal mean vote error, from 36 to 60 dBm."""
    powers = range(30, 65, 2)
    plans = [
        [[allocate(cell, power, NOISE_DBM, tie_aware=flag) for cell in cells] for power in powers]
        for flag in (False, True)
    ]
    for own_error in (0.1, 0.3, 0.45):
        plain, aware = (
            np.array([np.mean([vote_error(plan, own_error) for plan in row]) for row in rows])
            for rows in plans
        )
        saved = (np.array(powers) - np.interp(-plain, -aware, powers))[3:-2]
        print(
            f"own sign error {own_error}: tie-aware saves {saved.min():.1f} to {saved.max():.1f} "
            f"dB, {saved.mean():.1f} on average"
        )


def warm_starts() -> None:
    """The default scenario's cell as it fades, with priorities from 1 to 10."""
    medium, rng, solution, seconds = Medium(Radio(), 8, 0), np.random.default_rng(0), None, []
    for round_ in range(1, 201):
        medium.advance(round_)
        problem = Problem(medium.estimate(), 1e10, 10 ** rng.random(8), Allocation(), 20)
        began = time.perf_counter()
        solution = SOLVERS["fast"](problem, solution, rng)
        seconds.append(time.perf_counter() - began)
    print(f"fast from its last answer, K=8: {1e3 * np.median(seconds):.2f} ms")


if __name__ == "__main__":
    threadpool_limits(1)
    if len(sys.argv) > 1:
        against_best_known(Path(sys.argv[1]))
    else:
        for study in (baselines, discrete_phases, ties):
            study(draws(DRAWS))
        warm_starts()
