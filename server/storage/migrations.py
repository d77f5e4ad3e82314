"""Bringing an older checkpoint to the present format."""

import json
import re

import numpy as np

from airfed.common.arrays import Arrays
from airfed.common.units import watts

RENAMED_IN_2 = {
    r"strategy\.replicas\.memories\.(\d+)": r"exchange.replicas.devices.\1.feedback.residual",
    r"strategy\.ledger\.(heard|power_w|ber|out_of_reach)": r"exchange.costs.users.\1",
    r"strategy\.ledger\.(missing|rounds)": r"exchange.costs.\1",
    r"strategy\.ledger\.(.*)": r"exchange.costs.totals.\1",
    r"strategy\.(.*)": r"exchange.\1",
}


def from_format_1(state: Arrays) -> Arrays:
    """It had no costs by user. All its signals had one length, so the totals can be shared out."""
    for pattern, name in RENAMED_IN_2.items():
        state = {re.sub(f"^{pattern}$", name, key): array for key, array in state.items()}
    totals, users = "exchange.costs.totals", "exchange.costs.users"
    heard, power_w = state[f"{users}.heard"], state[f"{users}.power_w"]
    power_dbm = json.loads(state["run.scenario"].item())["radio.power_dbm"]
    pilots_j = state.get(f"{totals}.pilot_airtime_s", 0) * watts(power_dbm)
    data_j = state.get(f"{totals}.energy_j", 0) - pilots_j
    if "exchange.scheduler.problem.priority" in state:
        state["exchange.scheduler.problem.binding"] = np.array(False)
    return state | {
        f"{users}.sent": heard.copy(),
        f"{users}.uplink_bits": state[f"{totals}.uplink_bits"] * heard / (heard.sum() or 1),
        f"{users}.energy_j": data_j * power_w / (power_w.sum() or 1) + pilots_j / len(heard),
        f"{users}.pilots_j": np.full(len(heard), pilots_j / len(heard)),
    }
