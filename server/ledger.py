"""The account of all that is sent, and of who was not heard."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from airfed.common.arrays import Arrays
from airfed.common.link import Link, Signal
from airfed.common.link.signal import SCALE_BITS
from airfed.common.scenario import Scenario
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.server.scheduler import Schedule

COUNTS = (
    "uplink_bits",
    "uplink_symbols",
    "uplink_side_bits",
    "downlink_bits",
    "downlink_side_bits",
    "sync_bits",
    "evaluation_bits",
)
RADIO = ("airtime_s", "energy_j")
BY_USER = ("heard", "power_w", "ber", "out_of_reach")
GRANT_BITS = 48
"""A sender is told its sub-band in 16 bits and its power in 32."""


class Ledger:
    """Totals since the run began. A broadcast is counted once, however many hear it."""

    def __init__(self, scenario: Scenario, link: Link) -> None:
        self._scenario, self._link = scenario, link
        self.totals: dict[str, float] = dict.fromkeys(COUNTS, 0)
        self.totals |= dict.fromkeys(RADIO if link.channel.needs_radio else (), 0.0)
        self._by_user = {name: np.zeros(scenario.user_count) for name in BY_USER}
        self._missing: list[tuple[int, int]] = []
        self._rounds = 0

    def count_round(self, schedule: Schedule, signals: Mapping[int, Signal], size: int) -> None:
        """Those who were told to send have spent their bits and energy, heard or not."""
        width = self._link.encoder.width
        analog = self._link.channel.analog_floats and self._link.encoder.is_float
        symbols, senders = size * (1 if analog else width), len(schedule.links)
        self._rounds += 1
        self.totals["uplink_symbols" if analog else "uplink_bits"] += senders * symbols
        scales = sum(signal.scale is not None for signal in signals.values())
        self.totals["uplink_side_bits"] += SCALE_BITS * scales
        self._by_user["heard"][list(signals)] += 1
        self._by_user["out_of_reach"][schedule.out_of_reach] += 1
        if schedule.plan and senders:
            # The senders use their sub-bands side by side, one symbol per hertz-second.
            airtime_s = symbols / self._scenario.radio.band_hz
            self.totals["airtime_s"] += airtime_s
            self.totals["energy_j"] += airtime_s * float(schedule.plan.power_w.sum())
            self.totals["downlink_side_bits"] += GRANT_BITS * senders
            self._by_user["power_w"] += schedule.plan.power_w
            self._by_user["ber"][list(signals)] += [schedule.links[user].ber for user in signals]

    def count_downlink(self, size: int, *, vote: bool) -> None:
        """A step goes down as one bit a weight and its size, or else as the new weights."""
        self.totals["downlink_bits"] += size * (1 if vote else FLOAT_BITS)
        self.totals["downlink_side_bits"] += FLOAT_BITS * vote

    def count_missing(self, round_: int, users: set[int]) -> None:
        self._missing += [(round_, user) for user in sorted(users)]

    def summary(self) -> dict[str, Any]:
        rounds, heard = max(self._rounds, 1), self._by_user["heard"]
        summary: dict[str, Any] = dict.fromkeys(RADIO) | self.totals
        summary["participation"] = (heard / rounds).tolist()
        if self._link.channel.needs_radio:
            summary["mean_power_w"] = (self._by_user["power_w"] / rounds).tolist()
            summary["mean_ber"] = [
                float(total / times) if times else None
                for total, times in zip(self._by_user["ber"], heard, strict=True)
            ]
        unreachable = np.flatnonzero(self._by_user["out_of_reach"] > rounds / 2)
        summary["unreachable_users"] = unreachable.tolist()
        summary["missing_replies"] = self._absences()
        return summary

    def state(self) -> Arrays:
        totals = {name: np.array(value) for name, value in self.totals.items()}
        missing = np.array(self._missing, int).reshape(-1, 2)
        return totals | self._by_user | {"missing": missing, "rounds": np.array(self._rounds)}

    def restore(self, state: Arrays) -> None:
        self.totals = {name: state[name].item() for name in self.totals}
        self._by_user = {name: state[name] for name in BY_USER}
        self._missing = [(round_, user) for round_, user in state["missing"].tolist()]
        self._rounds = state["rounds"].item()

    def _absences(self) -> list[dict[str, int]]:
        """Each unbroken stretch of rounds without a usable reply from one user."""
        stretches: list[dict[str, int]] = []
        for user, round_ in sorted({(user, round_) for round_, user in self._missing}):
            if stretches and (stretches[-1]["user"], stretches[-1]["last_round"]) == (
                user,
                round_ - 1,
            ):
                stretches[-1]["last_round"] = round_
            else:
                stretches.append({"user": user, "first_round": round_, "last_round": round_})
        return stretches
