"""NMSE against all bits sent: federated training, and centralized training on a small upload.

    python benchmarks/estimation_bits.py runs/bits docs/images/estimation-bits.png

Both use the default channels and an error-free link. Each point is a whole run.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from airfed.benchmarks.estimation import AVERAGING, Keys, train

Point = tuple[int, float, str]
"""Bits, NMSE in dB, and a label."""
COMMON: Keys = {"evaluation.baselines": False, "uplink.channel": "ideal"}
VOTE = {"training.step": 0.03, "training.final_step": 5e-4}
ROUNDS = (50, 100, 200, 400)
UPLOADS = ((1, 3), (1, 4), (1, 6), (2, 6), (4, 6))
"""Realizations of each user, and bits of each real number."""
TRAINING_BITS = (
    "uplink_bits",
    "uplink_side_bits",
    "downlink_bits",
    "downlink_side_bits",
    "sync_bits",
)
TARGETS_DB = (-35, -40, -43)
MATRIX_BITS = 2 * 32 * 128 * 6 + 32


def federated(out: Path) -> Iterator[Point]:
    for rounds in ROUNDS:
        summary = train(out / f"vote-{rounds}", "default", COMMON | VOTE | {"rounds": rounds})
        yield sum(summary[name] for name in TRAINING_BITS), summary["nmse_db"], f"{rounds} rounds"


def centralized(out: Path) -> Iterator[Point]:
    """The upload, and one broadcast of the finished model."""
    for count, bits in UPLOADS:
        upload = {
            "data.training": "centralized",
            "data.realizations": count,
            "data.upload_bits": bits,
        }
        summary = train(out / f"upload-{count}-{bits}", "default", COMMON | AVERAGING | upload)
        sent = summary["dataset_bits"] + 32 * summary["weights"]
        yield sent, summary["nmse_db"], f"{count} x {bits} bits"


def bits_for(target_db: float, points: list[Point]) -> float:
    """Between the measured points, along the best NMSE so far; NaN outside them."""
    bits, nmse_db, _ = zip(*points, strict=True)
    gain = -np.minimum.accumulate(nmse_db)
    return float(np.exp(np.interp(-target_db, gain, np.log(bits), left=np.nan, right=np.nan)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    curves = {
        "Federated, one-bit vote": list(federated(options.out)),
        "Centralized (matrices a user x bits)": list(centralized(options.out)),
    }
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="All sent, Mbit", ylabel="NMSE at 20 dB SNR, dB")
    for name, points in curves.items():
        axes.plot(*np.array([point[:2] for point in points]).T, "o-", label=name)
        for bits, nmse_db, label in points:
            axes.annotate(label, (bits, nmse_db), (4, 4), textcoords="offset points", fontsize=7)
            print(f"{name}, {label}: {bits:,} bits, {nmse_db:.1f} dB")
    axes.set_xticks([2e5, 5e5, 1e6, 2e6, 5e6], ["0.2", "0.5", "1", "2", "5"])
    axes.minorticks_off()
    axes.margins(x=0.15)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    figure.savefig(options.image, dpi=130)
    for target_db in TARGETS_DB:
        voted, uploaded = (bits_for(target_db, points) for points in curves.values())
        print(
            f"{target_db} dB: federated {voted:,.0f} bits, centralized {uploaded:,.0f}, ratio "
            f"{voted / uploaded:.1f}; even at {voted / 8 / MATRIX_BITS:.1f} 6-bit matrices a user"
        )


if __name__ == "__main__":
    main()
