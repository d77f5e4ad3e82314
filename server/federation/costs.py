"""The account of all that is sent, and of who was not heard."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from airfed.common.arrays import Arrays, Index, nest, part_of
from airfed.common.link import Signal
from airfed.common.link.channels import Channel
from airfed.common.scenario import Scenario
from airfed.common.scenario.sections.uplink import FLOAT_BITS
from airfed.server.allocation.theorems import scaling_factors
from airfed.server.scheduler import Schedule

ROUND_METRICS = ("senders", "mean_ber", "factor_a", "factor_a_tight", "factor_b")
RADIO = ("channel_uses", "airtime_s", "pilot_airtime_s", "energy_j")
BY_USER = ("sent", "heard", "power_w", "ber", "out_of_reach", "uplink_bits", "energy_j", "pilots_j")
GRANT_BITS = 48
"""A sender is told its sub-band in 16 bits and its power in 32."""
LEAST_HEARD_BITS = 1
"""An update whose link cannot have carried this much information has not been heard."""


@dataclass
class Totals:
    """Since the run began. A broadcast is counted once, however many hear it."""

    uplink_bits: int = 0
    uplink_symbols: int = 0
    uplink_side_bits: int = 0
    downlink_bits: int = 0
    downlink_symbols: int = 0
    downlink_side_bits: int = 0
    buffer_bits: int = 0
    sync_bits: int = 0
    evaluation_bits: int = 0
    channel_uses: int = 0
    airtime_s: float = 0
    pilot_airtime_s: float = 0
    energy_j: float = 0


class CommunicationCosts:
    def __init__(self, scenario: Scenario, channel: Channel) -> None:
        self._scenario, self._channel, self.totals = scenario, channel, Totals()
        self._analog = channel.superposes or channel.is_analog(scenario.uplink.bits or 0)
        self._by_user = {name: np.zeros(scenario.user_count) for name in BY_USER}
        self._missing: list[tuple[int, int]] = []
        self._rounds = 0

    @property
    def heard(self) -> Index:
        return self._by_user["heard"].astype(int)

    def columns(self) -> dict[str, float]:
        """The totals that this link has."""
        radio = self._channel.needs_radio
        return {name: one for name, one in vars(self.totals).items() if radio or name not in RADIO}

    def count_uplink(
        self, schedule: Schedule, signals: Mapping[int, Signal], arrived: list[int]
    ) -> dict[str, float]:
        """Add what each sender has sent, and return the round's `ROUND_METRICS`."""
        self._rounds += 1
        for user, signal in signals.items():
            analog = self._channel.is_analog(signal.width)
            bits = signal.position_bits + (0 if analog else signal.bits)
            self.totals.uplink_bits += bits
            self.totals.uplink_symbols += analog * signal.size
            self.totals.uplink_side_bits += signal.side_bits
            self._by_user["uplink_bits"][user] += bits
        self._by_user["sent"][list(signals)] += 1
        for user in arrived:
            capacity = self._channel.capacity_bits(signals[user], schedule.links[user])
            self._by_user["heard"][user] += capacity >= LEAST_HEARD_BITS
        self._by_user["out_of_reach"] += ~schedule.view.reachable
        self._count_radio(schedule, signals)
        if not (signals and schedule.plan) or self._analog:
            return {"senders": len(signals)}
        rates = np.array([self._channel.modulation.ber(schedule.links[user]) for user in signals])
        self._by_user["ber"][list(signals)] += rates
        factors = astuple(scaling_factors(1 - 2 * rates, self._scenario.user_count))
        return dict(
            zip(ROUND_METRICS, [len(signals), *map(float, [rates.mean(), *factors])], strict=True)
        )

    def _count_radio(self, schedule: Schedule, signals: Mapping[int, Signal]) -> None:
        """The sub-bands are used side by side, so the longest signal sets the airtime."""
        if schedule.plan is None or (pilots := schedule.pilots) is None:
            return
        radio, totals, power_w = self._scenario.radio, self.totals, schedule.plan.power_w
        symbols = np.zeros(len(power_w), int)
        symbols[list(signals)] = list(map(self._channel.symbols, signals.values()))
        seconds = np.ceil(symbols / radio.subcarriers) * radio.symbol_s
        totals.channel_uses += int(symbols.max() if self._channel.superposes else symbols.sum())
        totals.airtime_s += float(seconds.max()) + pilots.airtime_s
        totals.pilot_airtime_s += pilots.airtime_s
        totals.energy_j += float((energy_j := seconds * power_w + pilots.energy_j).sum())
        totals.downlink_side_bits += GRANT_BITS * len(schedule.links)
        self._by_user["energy_j"] += energy_j
        self._by_user["pilots_j"] += pilots.energy_j
        self._by_user["power_w"] += power_w

    def count_downlink(self, size: int, *, vote: bool) -> None:
        """A step goes down as one bit a weight and its size, or else as the new weights."""
        downlink = self._scenario.downlink
        analog = downlink.channel == "awgn" and downlink.bits == FLOAT_BITS
        if analog:
            self.totals.downlink_symbols += size
        else:
            self.totals.downlink_bits += size * (1 if vote else downlink.bits)
        self.totals.downlink_side_bits += FLOAT_BITS * (
            vote or analog or downlink.bits < FLOAT_BITS
        )

    def why_silent(self) -> str:
        """The likely cause, where nobody was heard."""
        power = " Check radio.power_dbm, radio.noise_dbm and any allocation.device_power_dbm."
        if self._by_user["sent"].any():
            cause = "users sent, but uplink.channel delivered nothing, or nothing but noise."
        elif self._by_user["out_of_reach"].all():
            cause = "every user is out of the radio's reach."
        else:
            return "the scheduler and the allocator chose no user."
        return cause + power * self._channel.needs_radio

    def count_missing(self, round_: int, users: set[int]) -> None:
        self._missing += [(round_, user) for user in sorted(users)]

    def summary(self) -> dict[str, Any]:
        rounds, heard = max(self._rounds, 1), self._by_user["heard"]
        summary: dict[str, Any] = dict.fromkeys(vars(self.totals)) | self.columns()
        pilots_j = float(self._by_user["pilots_j"].sum())
        summary["pilot_energy_j"] = pilots_j if self._channel.needs_radio else None
        summary["participation"] = (heard / rounds).tolist()
        summary["uplink_bits_by_user"] = self._by_user["uplink_bits"].astype(int).tolist()
        if self._channel.needs_radio:
            summary["mean_power_w"] = (self._by_user["power_w"] / rounds).tolist()
            summary["energy_j_by_user"] = self._by_user["energy_j"].tolist()
        if self._channel.needs_radio and not self._analog:
            summary["mean_ber"] = [
                float(total / times) if times else None
                for total, times in zip(self._by_user["ber"], self._by_user["sent"], strict=True)
            ]
        unreachable = np.flatnonzero(self._by_user["out_of_reach"] > rounds / 2)
        summary["unreachable_users"] = unreachable.tolist()
        summary["unheard_users"] = np.flatnonzero(heard == 0).tolist()
        summary["missing_replies"] = self._absences()
        return summary

    def state(self) -> Arrays:
        totals = {name: np.array(value) for name, value in vars(self.totals).items()}
        missing = np.array(self._missing, int).reshape(-1, 2)
        return nest(totals=totals, users=self._by_user) | {
            "missing": missing,
            "rounds": np.array(self._rounds),
        }

    def restore(self, state: Arrays) -> None:
        self.totals = Totals(**{name: one.item() for name, one in part_of(state, "totals").items()})
        self._by_user = part_of(state, "users")
        self._missing = [(round_, user) for round_, user in state["missing"].tolist()]
        self._rounds = state["rounds"].item()

    def _absences(self) -> list[dict[str, int]]:
        """Each unbroken stretch of rounds without a usable reply from one user."""
        stretches: list[dict[str, int]] = []
        for user, round_ in sorted({(user, round_) for round_, user in self._missing}):
            last = stretches[-1] if stretches else {}
            if (last.get("user"), last.get("last_round")) == (user, round_ - 1):
                last["last_round"] = round_
            else:
                stretches.append({"user": user, "first_round": round_, "last_round": round_})
        return stretches
