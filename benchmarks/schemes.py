"""Every scheme of the one-bit paper on Fashion-MNIST, each tuned by the same search.

    python benchmarks/schemes.py OUT

On seed 0, the step size is halved or doubled while the validation loss falls; the DC schemes'
gamma is searched first, likewise. The table is the test set's, over three seeds. Runs are kept
in OUT, so the script may be stopped and started again.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from airfed.lab import api

Keys = dict[str, Any]
AIRCOMP: Keys = {"strategy": "average", "uplink.bits": 32, "uplink.channel": "aircomp"}
PLAIN: Keys = {"uplink.dither": 0, "uplink.vote": "majority"}
ERROR_FREE: dict[str, Keys] = {
    "Error-free, airfed's vote": {"uplink.channel": "ideal"},
    "Error-free, the paper's vote": {"uplink.channel": "ideal"} | PLAIN,
}
SCHEMES: dict[str, Keys] = {
    "airfed": {},
    "The paper's solver and vote": {"allocation.solver": "paper"} | PLAIN,
    "OFDMA, common rate": {"allocation.solver": "ofdma"},
    "Random RIS": {"allocation.solver": "random-ris"},
    "No RIS": {"allocation.solver": "no-ris"},
    "AirComp, SCA": AIRCOMP | {"allocation.solver": "aircomp-sca"},
    "AirComp, DC": AIRCOMP | {"allocation.solver": "aircomp-dc"},
    "AirComp, DC, no RIS": AIRCOMP | {"allocation.solver": "aircomp-dc-no-ris"},
    "One-bit AirComp, SCA": {"uplink.channel": "aircomp", "allocation.solver": "aircomp-sca"},
}
FACTORS = {"training.step": 2, "allocation.gamma": 4}
MOST_MOVES = 3


def run(settings: Keys) -> dict[str, Any]:
    name = "_".join(f"{key.split('.')[-1]}={settings[key]}" for key in sorted(settings))
    folder = Path(sys.argv[1], name)
    resume = (folder / "scenario.toml").exists()
    return api.run("fashion", settings, out=folder, resume=resume, quiet=True).summary


def climb(settings: Keys, key: str) -> Keys:
    """`settings` with `key` moved by its factor, up or else down, while that helps."""
    for factor in (FACTORS[key], 1 / FACTORS[key]):
        best = settings
        for _ in range(MOST_MOVES):
            trial = best | {key: best[key] * factor}
            if run(trial)["validation_loss"] >= run(best)["validation_loss"]:
                break
            best = trial
        if best is not settings:
            break
    return best


def row(name: str, power: str, settings: Keys) -> None:
    settings = settings | {"training.step": 0.004, "seed": 0}
    if gated := "-dc" in settings.get("allocation.solver", ""):
        settings = climb(settings | {"allocation.gamma": 10}, "allocation.gamma")
    settings = climb(settings, "training.step")
    runs = [run(settings | {"seed": seed}) for seed in range(3)]
    accuracy = [100 * one["accuracy"] for one in runs]

    def mean(key: str, form: str) -> str:
        return "-" if runs[0][key] is None else format(np.mean([one[key] for one in runs]), form)

    cells = [
        name,
        power,
        f"{np.mean(accuracy):.1f} ± {np.std(accuracy, ddof=1):.1f}",
        f"{np.mean([sum(one['participation']) for one in runs]):.1f}",
        mean("airtime_s", ".1f"),
        mean("energy_j", ".0f"),
        mean("channel_uses", ".2g"),
        f"{settings['training.step']:g}" + (f", {settings['allocation.gamma']:g}" if gated else ""),
    ]
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    print("| Scheme | dBm | Accuracy, % | Senders | Airtime, s | Energy, J | Uses | Step, gamma |")
    print("|---" * 8 + "|")
    for name, settings in ERROR_FREE.items():
        row(name, "-", settings)
    for power in (45, 30):
        for name, settings in SCHEMES.items():
            row(name, str(power), settings | {"radio.power_dbm": power})
