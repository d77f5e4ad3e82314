"""What the estimation paper says of its Figs. 5 to 13, and the two that are formulas."""

from itertools import count, pairwise

from airfed.common.estimation import overhead
from airfed.lab.figures.claims import Check, Results, listed
from airfed.lab.sweeps.curves import Curve, Mean, Plot
from airfed.lab.sweeps.definition import Panel

NET, CLEAN = "ChannelNet", "error-free"
FEDERATED, CENTRALIZED, ADCE = (
    f"{NET}, {how}" for how in ("federated", "centralized", "ADCE labels")
)
CLOSE_DB = 1.0
"""What the paper's "similar", "slight" and "sufficient" are taken to allow."""
RELIABLE_DB = -30.0
DECIBELS = "{:.1f} dB"
RX, TX, SAMPLES, ROUNDS, USERS, BLOCK = 32, 128, 768_000, 100, 8, 1000
CENTRAL_SYMBOLS = overhead.centralized_symbols(RX, TX, SAMPLES)
WEIGHTS = {"printed": overhead.PRINTED_WEIGHTS, "true": overhead.channelnet_weights(RX, TX)}


def complexity_plot() -> Plot:
    names = {"channelnet": NET, "mmse": "MMSE", "ls": "Least squares"}
    sizes = [round(2 ** (power / 2)) for power in range(8, 25)]
    curves = [
        Curve(name, [Mean(size, overhead.operations(size)[key]) for size in sizes], (key,))
        for key, name in names.items()
    ]
    panel = Panel(
        x_label="Entries of a channel", y_label="Operations", x_scale="log", y_scale="log"
    )
    return Plot(panel, curves)


def overhead_plot() -> Plot:
    totals = {"Centralized": CENTRAL_SYMBOLS} | {
        f"Federated, {kind} size of {weights:,}": overhead.federated_symbols(weights, ROUNDS, USERS)
        for kind, weights in WEIGHTS.items()
    }
    blocks = sorted(
        {*(10**power for power in range(4, 11)), *(n // BLOCK for n in totals.values())}
    )
    curves = [
        Curve(name, [Mean(sent, min(sent * BLOCK, total)) for sent in blocks], (name,))
        for name, total in totals.items()
    ]
    labels = {"x_label": f"Blocks of {BLOCK:,} symbols", "y_label": "Symbols sent"}
    return Plot(Panel.model_validate(labels | {"x_scale": "log", "y_scale": "log"}), curves)


def mmse_overtakes(_: Results) -> tuple[bool, str]:
    costs = ((size, overhead.operations(size)) for size in count(1))
    size = next(size for size, cost in costs if cost["mmse"] > cost["channelnet"])
    return abs(size / 720 - 1) < 0.05, f"from {size} entries on"


def saves_16_times(kind: str) -> Check:
    def check(_: Results) -> tuple[bool, str]:
        ratio = CENTRAL_SYMBOLS / overhead.federated_symbols(WEIGHTS[kind], ROUNDS, USERS)
        change = f"{ratio:.1f} times fewer" if ratio > 1 else f"{1 / ratio:.1f} times more"
        return round(ratio) == 16, f"{change} symbols, with {WEIGHTS[kind]:,} weights"

    return check


def more_users_help(results: Results) -> tuple[bool, str]:
    names = [name for name in results.values("training") if name[0].isdigit()]
    scores = {name: results("nmse_db", name) for name in [*names, "Centralized"]}
    falling = all(scores[more] < scores[fewer] for fewer, more in pairwise(names))
    return falling, listed(DECIBELS, scores)


def _links(results: Results, *links: str) -> dict[str, float]:
    return {link: results("nmse_db", NET, link) for link in links}


def bears(link: str, *, expected: bool = True) -> Check:
    def check(results: Results) -> tuple[bool, str]:
        scores = _links(results, link, CLEAN)
        return (scores[link] <= scores[CLEAN] + CLOSE_DB) == expected, listed(DECIBELS, scores)

    return check


def is_reliable(link: str) -> Check:
    def check(results: Results) -> tuple[bool, str]:
        scores = _links(results, link)
        return scores[link] <= RELIABLE_DB, listed(DECIBELS, scores)

    return check


def diverges(link: str) -> Check:
    def check(results: Results) -> tuple[bool, str]:
        scores = _links(results, link)
        return scores[link] >= 0, listed(DECIBELS, scores)

    return check


def more_bits_help(results: Results) -> tuple[bool, str]:
    scores = _links(results, *(link for link in results.values("link") if link.endswith("bits")))
    return all(more < fewer for more, fewer in pairwise(scores.values())), listed(DECIBELS, scores)


def stays_close(name: str, reference: str) -> Check:
    def check(results: Results) -> tuple[bool, str]:
        scores = {one: results("nmse_db", one) for one in (name, reference)}
        return scores[name] <= scores[reference] + CLOSE_DB, listed(DECIBELS, scores)

    return check


def follows_mmse(results: Results) -> tuple[bool, str]:
    scores = {CENTRALIZED: results("nmse_db", CENTRALIZED)}
    scores["MMSE"] = results("baselines.lmmse", "airfed")
    return scores[CENTRALIZED] <= scores["MMSE"] + CLOSE_DB, listed(DECIBELS, scores)


def beats_other_networks(results: Results) -> tuple[bool, str]:
    scores = {name: results("nmse_db", name) for name in (FEDERATED, "SF-CNN", "MLP")}
    return scores[FEDERATED] < min(scores["SF-CNN"], scores["MLP"]), listed(DECIBELS, scores)


NOISE = {
    "Training diverges at a link SNR of 5 dB.": diverges("5 dB"),
    "15 dB is enough (within 1 dB of error-free).": bears("15 dB"),
}
BITS = {
    "More bits do better.": more_bits_help,
    "Fewer than 5 bits are too few.": bears("4 bits", expected=False),
    "5 bits are enough (within 1 dB of error-free).": bears("5 bits"),
}
CLAIMS: dict[str, dict[str, Check]] = {
    "5": {"MMSE costs more than ChannelNet from about 720 entries on.": mmse_overtakes},
    "6": {"With the data fixed, the NMSE falls as users are added.": more_users_help},
    "7": NOISE
    | {
        "At 15 dB the NMSE is 0.001 (-30 dB) or less.": is_reliable("15 dB"),
        "It is so with the link SNR defined as printed.": is_reliable("15 dB as printed"),
    },
    "8": {
        "Losing more than 5 % is too much.": bears("20 %", expected=False),
        "Losing 5 % is bearable (within 1 dB of error-free).": bears("5 %"),
    },
    "9": BITS | {"With 5 bits the NMSE is 0.001 (-30 dB) or less.": is_reliable("5 bits")},
    "10": {
        "Centralized ChannelNet follows MMSE (within 1 dB).": follows_mmse,
        "Federated training is close to centralized (1 dB).": stays_close(FEDERATED, CENTRALIZED),
        "ADCE labels cost little (1 dB).": stays_close(ADCE, FEDERATED),
        "ChannelNet beats SF-CNN and the MLP.": beats_other_networks,
    },
    "11": {
        "Federated training sends 16 times less, by the printed size.": saves_16_times("printed"),
        "It does so by the size of the network as it is described.": saves_16_times("true"),
    },
    "12": NOISE,
    "13": BITS,
}
