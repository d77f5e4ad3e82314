"""The power that airfed's solver and votes save over the paper's, at equal vote error.

    python benchmarks/vote_error.py

In the paper's Setting II, each device's own sign is wrong 3 times in 10. The signs go through
the shipped link and the shipped tally, and the error is the mean over ten draws of the cell.
"""

import numpy as np

from airfed.lab.cell import Cell
from airfed.server.rule import RoundFacts
from airfed.server.strategies import MajorityVote

SEEDS, SIGNS, OWN_ERROR = range(10), 40_000, 0.3
PAPER_DBM, OUR_DBM = (35, 40, 45, 50, 55), np.arange(25, 58, 3)


def vote_error(solver: str, kind: str, power_dbm: float) -> float:
    errors = []
    for seed in SEEDS:
        settings = {"seed": seed, "radio.power_dbm": float(power_dbm), "allocation.solver": solver}
        cell = Cell("fashion", settings | {"uplink.vote": kind, "uplink.dither": 0})
        vote, plan, rng = MajorityVote(cell.scenario), cell.allocate(), np.random.default_rng(seed)
        vote.begin(1, RoundFacts(reliability=dict(enumerate(1 - 2 * plan.ber))))
        own = {user: rng.random(SIGNS) - OWN_ERROR for user in plan.solution.devices.tolist()}
        heard = cell.send(plan, own)
        errors.append(np.mean(1 - np.sign(vote.tally(heard))) / 2)
    return float(np.mean(errors))


if __name__ == "__main__":
    papers = np.array([vote_error("paper", "majority", power) for power in PAPER_DBM])
    print("| The paper's power, dBm |", " | ".join(map(str, PAPER_DBM)), "|")
    print("|---" * (1 + len(PAPER_DBM)) + "|")
    print("| Its vote error |", " | ".join(f"{error:.3f}" for error in papers), "|")
    for kind in ("majority", "weighted", "soft"):
        ours = np.array([vote_error("fast", kind, float(power)) for power in OUR_DBM])
        saved = PAPER_DBM - np.interp(
            -papers, np.maximum.accumulate(-ours), OUR_DBM, np.nan, np.nan
        )
        print(f"| dB saved, {kind} |", " | ".join(f"{db:.1f}" for db in saved), "|")
