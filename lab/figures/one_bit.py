"""What the one-bit paper says of its Figs. 2 to 5."""

from itertools import pairwise

from airfed.lab.figures.claims import Check, Results, listed

PROPOSED, SCA, ERROR_FREE = "Proposed", "AirComp, SCA", "Error-free"
BASELINES = ("OFDMA with RIS", SCA, "AirComp, DC", "AirComp, DC, no RIS")
SMALL_GAP = 0.03
"""In accuracy: what the paper's "tiny" and "robust" are taken to allow."""
PERCENT = "{:.1%}"


def _senders(results: Results, setting: str) -> dict[str, float]:
    powers = results.values("radio.power_dbm")
    return {f"{dbm} dBm": results("mean_senders", dbm, PROPOSED, setting) for dbm in powers}


def power_adds_devices(results: Results) -> tuple[bool, str]:
    counts = list((senders := _senders(results, "Setting I")).values())
    rising = counts[0] < counts[-1] and all(low <= high for low, high in pairwise(counts))
    return rising, listed("{:.1f}", senders)


def far_devices_need_more(results: Results) -> tuple[bool, str]:
    near, far = (_senders(results, setting) for setting in ("Setting I", "Setting II"))
    return sum(far.values()) < sum(near.values()), listed("{:.1f}", far)


def beats_baselines(results: Results) -> tuple[bool, str]:
    scores = {name: results("accuracy", name) for name in (PROPOSED, *BASELINES)}
    return all(scores[PROPOSED] > scores[name] for name in BASELINES), listed(PERCENT, scores)


def nears_error_free(results: Results) -> tuple[bool, str]:
    scores = {name: results("accuracy", name) for name in (PROPOSED, ERROR_FREE)}
    return scores[ERROR_FREE] - scores[PROPOSED] <= SMALL_GAP, listed(PERCENT, scores)


def _changes(results: Results, before: object, after: object) -> tuple[dict[str, float], str]:
    """The accuracy that each of the two schemes gains from `before` to `after`."""
    pairs = {
        name: (results("accuracy", name, before), results("accuracy", name, after))
        for name in (PROPOSED, SCA)
    }
    evidence = "; ".join(f"{name}: {old:.1%} to {new:.1%}" for name, (old, new) in pairs.items())
    return {name: new - old for name, (old, new) in pairs.items()}, evidence


def elements_help(results: Results) -> tuple[bool, str]:
    sizes = results.values("radio.elements")
    gains, evidence = _changes(results, min(sizes), max(sizes))
    return min(gains.values()) > 0, evidence


def leads_at_every_size(results: Results) -> tuple[bool, str]:
    leads = {
        f"{size} elements": 100
        * (results("accuracy", PROPOSED, size) - results("accuracy", SCA, size))
        for size in results.values("radio.elements")
    }
    return min(leads.values()) > 0, listed("{:+.1f} points", leads)


def both_bear(before: str, after: str) -> Check:
    def check(results: Results) -> tuple[bool, str]:
        gains, evidence = _changes(results, before, after)
        return min(gains.values()) >= -SMALL_GAP, evidence

    return check


def loses_less_to_csi(results: Results) -> tuple[bool, str]:
    gains, _ = _changes(results, "Perfect CSI", "Imperfect CSI")
    points = {name: 100 * gain for name, gain in gains.items()}
    return gains[PROPOSED] > gains[SCA], listed("{:+.1f} points", points)


def _phase_gaps(results: Results) -> dict[str, float]:
    continuous = results("cross_entropy", PROPOSED, "continuous")
    return {
        bits: results("cross_entropy", PROPOSED, bits) - continuous
        for bits in ("1 bit", "2 bits", "3 bits")
    }


def one_bit_costs_little(results: Results) -> tuple[bool, str]:
    gap = _phase_gaps(results)["1 bit"]
    return 0.03 <= gap <= 0.12, f"{gap:+.3f}"


def finer_phases_help(results: Results) -> tuple[bool, str]:
    gaps = _phase_gaps(results)
    return max(gaps["2 bits"], gaps["3 bits"]) < gaps["1 bit"], listed("{:+.3f}", gaps)


CLAIMS: dict[str, dict[str, Check]] = {
    "2": {
        "In Setting I, more power brings in more devices.": power_adds_devices,
        "In Setting II, fewer are chosen at equal power.": far_devices_need_more,
    },
    "3": {
        "The proposed scheme beats all four baselines.": beats_baselines,
        "Its gap to error-free training is tiny (3 points of accuracy).": nears_error_free,
    },
    "4": {
        "Both schemes gain from a larger RIS.": elements_help,
        "The proposed scheme leads AirComp at every size.": leads_at_every_size,
        "Both bear imperfect CSI (3 points).": both_bear("Perfect CSI", "Imperfect CSI"),
        "The proposed scheme loses less to it.": loses_less_to_csi,
    },
    "5": {
        "1-bit phases add about 0.06 to the cross entropy (0.03 to 0.12).": one_bit_costs_little,
        "The gap is smaller with 2 and 3 bits.": finer_phases_help,
        "Both schemes bear time-varying channels (3 points).": both_bear("Static", "Varying"),
    },
}
