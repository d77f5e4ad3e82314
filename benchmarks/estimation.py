"""The table of docs/estimation.md: each case trained federatedly, centrally and by one user.

    python benchmarks/estimation.py runs/estimation [CASE...]

Finished runs in the folder are kept, so an interrupted study goes on where it stopped.
"""

import argparse
from pathlib import Path
from typing import Any

from airfed.common.scenario import load_scenario
from airfed.lab.running import execute
from airfed.server.storage.run_folder import RunFolder

Keys = dict[str, Any]
AVERAGING: Keys = {"strategy": "average", "uplink.channel": "ideal", "rounds": 300}
CASES: dict[str, tuple[str, Keys]] = {
    "ideal": ("ideal-array", {}),
    "wideband": ("ideal-array", {"data.wideband": True, "rounds": 100, "training.step": 0.003}),
    "32-pilots": ("ideal-array", {"data.pilots": 32}),
    "ris-on-off": ("ris", {}),
    "ris-dft": ("ris", {"data.ris": "dft"}),
    "imperfect": ("default", AVERAGING),
    "5-realizations": ("default", AVERAGING | {"data.realizations": 5}),
    "noisy-labels": ("default", AVERAGING | {"data.realizations": 5, "data.labels": "noisy"}),
    "adce-labels": ("default", AVERAGING | {"data.labels": "adce"}),
}
LOCAL_USER = 3
BASELINES = ("untrained", "ls", "lmmse", "nomp", "nomp_true_array", "cramer_rao")
HEADINGS = ("Case", "Federated", "Worst user", "Centralized", "Local, own", "Local, all")


def train(folder: Path, preset: str, overrides: Keys) -> dict[str, Any]:
    run = RunFolder(folder)
    return execute(load_scenario(preset, overrides), run, resume=folder.exists())


def row(case: str, out: Path) -> list[str]:
    preset, overrides = CASES[case]
    alone = overrides | {"evaluation.baselines": False, "data.local_user": LOCAL_USER}
    federated = train(out / case, preset, overrides)
    central, local = (
        train(out / f"{case}-{way}", preset, alone | {"data.training": way})
        for way in ("centralized", "local")
    )
    scores = [federated["nmse_db"], max(federated["nmse_db_by_user"]), central["nmse_db"]]
    scores += [local["nmse_db_by_user"][LOCAL_USER], local["nmse_db"]]
    scores += [federated["baselines"][name] for name in BASELINES]
    return [case, *(f"{one:.1f}" for one in scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    options = parser.parse_args()
    if set(options.cases) - set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    options.out.mkdir(parents=True, exist_ok=True)
    print("|", " | ".join(HEADINGS + BASELINES), "|")
    for case in options.cases or CASES:
        print("|", " | ".join(row(case, options.out)), "|", flush=True)


if __name__ == "__main__":
    main()
