"""The account of all that is sent, and of who was not heard."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from airfed.common.arrays import Arrays, Index
from airfed.common.link import Link, Signal
from airfed.common.scenario import Scenario
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.common.units import watts
from airfed.server.scheduler import Schedule

COUNTS = (
    "uplink_bits",
    "uplink_symbols",
    "uplink_side_bits",
    "downlink_bits",
    "downlink_symbols",
    "downlink_side_bits",
    "buffer_bits",
    "sync_bits",
    "evaluation_bits",
)
RADIO = ("channel_uses", "airtime_s", "pilot_airtime_s", "energy_j")
BY_USER = ("heard", "power_w", "ber", "out_of_reach")
GRANT_BITS = 48
"""A sender is told its sub-band in 16 bits and its power in 32."""


class CommunicationCosts:
    """Totals since the run began. A broadcast is counted once, however many hear it."""

    def __init__(self, scenario: Scenario, link: Link) -> None:
        self._scenario, self._channel, self._width = scenario, link.channel, link.encoder.width
        self._analog = link.channel.superposes or link.channel.is_analog(self._width)
        self.totals: dict[str, float] = dict.fromkeys(COUNTS, 0)
        self.totals |= dict.fromkeys(RADIO if link.channel.needs_radio else (), 0)
        self._by_user = {name: np.zeros(scenario.user_count) for name in BY_USER}
        self._missing: list[tuple[int, int]] = []
        self._rounds = 0

    @property
    def heard(self) -> Index:
        return self._by_user["heard"].astype(int)

    def count_round(
        self, schedule: Schedule, signals: Mapping[int, Signal], size: int
    ) -> list[float]:
        """Returns the BER of each of `signals`, if they were bits on a radio link.

        Those who were told to send have spent their bits and energy, heard or not.
        """
        senders, symbols = len(schedule.links), self._channel.symbols(size, self._width)
        self._rounds += 1
        if self._channel.is_analog(self._width):
            self.totals["uplink_symbols"] += senders * symbols
        else:
            self.totals["uplink_bits"] += senders * size * self._width
        self.totals["uplink_side_bits"] += sum(signal.side_bits for signal in signals.values())
        self._by_user["heard"][list(signals)] += 1
        self._by_user["out_of_reach"] += ~schedule.view.reachable
        if schedule.plan is None:
            return []

        radio, power_w = self._scenario.radio, schedule.plan.power_w
        data_s = bool(senders) * math.ceil(symbols / radio.subcarriers) * radio.symbol_s
        self.totals["channel_uses"] += len(set(schedule.plan.solution.bands)) * symbols
        self.totals["airtime_s"] += data_s + schedule.pilot_airtime_s
        self.totals["pilot_airtime_s"] += schedule.pilot_airtime_s
        self.totals["energy_j"] += data_s * float(power_w.sum())
        self.totals["energy_j"] += schedule.pilot_airtime_s * watts(radio.power_dbm)
        self.totals["downlink_side_bits"] += GRANT_BITS * senders
        self._by_user["power_w"] += power_w
        if self._analog:
            return []
        rates = [self._channel.modulation.ber(schedule.links[user]) for user in signals]
        self._by_user["ber"][list(signals)] += rates
        return rates

    def count_downlink(self, size: int, *, vote: bool) -> None:
        """A step goes down as one bit a weight and its size, or else as the new weights."""
        downlink = self._scenario.downlink
        analog = downlink.channel == "awgn" and downlink.bits == FLOAT_BITS
        if analog:
            self.totals["downlink_symbols"] += size
        else:
            self.totals["downlink_bits"] += size * (1 if vote else downlink.bits)
        self.totals["downlink_side_bits"] += FLOAT_BITS * (
            vote or analog or downlink.bits < FLOAT_BITS
        )

    def count_missing(self, round_: int, users: set[int]) -> None:
        self._missing += [(round_, user) for user in sorted(users)]

    def summary(self) -> dict[str, Any]:
        rounds, heard = max(self._rounds, 1), self._by_user["heard"]
        summary: dict[str, Any] = self.totals | {"participation": (heard / rounds).tolist()}
        summary |= {name: None for name in RADIO if name not in summary}
        if self._channel.needs_radio:
            summary["mean_power_w"] = (self._by_user["power_w"] / rounds).tolist()
        if self._channel.needs_radio and not self._analog:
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
