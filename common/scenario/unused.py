"""Which keys have no effect on a scenario's run, and why.

A plug-in is taken to read the keys of its own kind, such as `uplink.snr_db` for a channel.
"""

from collections.abc import Collection, Iterator, Sequence

from airfed.common.errors import BadInput
from airfed.common.files.axis_names import LINK_AXES
from airfed.common.plugins import is_plugin
from airfed.common.scenario.load import DEFAULTS, load_scenario
from airfed.common.scenario.schema import Scenario
from airfed.common.scenario.sections.uplink import FLOAT_BITS

Condition = tuple[str, object, str]
"""Keys, where one that ends in a dot is a whole table; whether they act; and what that needs."""


def unused_keys(scenario: Scenario, *, has_radio: bool | None = None) -> dict[str, str]:
    """With what each would need. `has_radio` is needed only to judge a plug-in channel."""
    channel = scenario.uplink.channel
    if has_radio is None:
        has_radio = channel in {"radio", "aircomp"} or is_plugin(channel)
    conditions = [*_of_task(scenario), *_of_training(scenario), *_of_link(scenario, has_radio)]
    unused: dict[str, str] = {}
    for names, acts, need in [*conditions, *_of_radio(scenario, has_radio)]:
        for name in () if acts else names.split():
            for key in scenario.flat() if name.endswith(".") else [name]:
                if key.startswith(name):
                    unused.setdefault(key, need)
    return unused


def refuse_unused(stated: Collection[str], unused: Sequence[dict[str, str]]) -> None:
    """Raises BadInput for a stated key that has no effect in any of several runs."""
    for key in stated:
        if unused and all(key in one for one in unused):
            raise BadInput(f"{key} has no effect here: it needs {unused[0][key]}. Leave it out.")


def unused_notes(keys: dict[str, object], unused: Sequence[dict[str, str]]) -> Iterator[str]:
    """On a file's keys. A complete file states them all, so those at their defaults pass."""
    by_need: dict[str, list[str]] = {}
    defaults = load_scenario().flat()
    for key, value in keys.items():
        if (
            unused
            and all(key in one for one in unused)
            and value not in (defaults.get(key), DEFAULTS.get(key))
        ):
            by_need.setdefault(unused[0][key], []).append(key)
    for need, names in by_need.items():
        yield f"Not used: {', '.join(names)}. That needs {need}."


def _of_task(scenario: Scenario) -> Iterator[Condition]:
    task, data, model = scenario.task, scenario.data, scenario.model.resolved(scenario.data)
    if is_plugin(task):
        return
    yield "images.", task == "fashion", "task = fashion"
    scoring = ["snr_db", "curve_snr_db", "samples", "baselines", "known_noise", "nmse"]
    yield (
        " ".join(["data.", "model.", *(f"evaluation.{key}" for key in scoring)]),
        task == "estimation",
        "task = estimation",
    )
    own_data, own_model, name = is_plugin(data.generator), is_plugin(model.name), model.name.lower()
    simulated = "data.subcarriers data.paths data.realizations"
    yield simulated, not data.file, "simulated channels, not data.file"
    yield "data.subcarriers", data.ris == "none" or own_data, "data.ris = none"
    clusters = data.generator.lower() == "three-clusters"
    yield "data.subcarriers data.paths data.array", not clusters, "another data.generator"
    drawn = "simulated pilots, not a file of them"
    yield "data.min_snr_db data.max_snr_db", not data.holds_pilots, drawn
    layout = "data.rx_shape data.tx_shape data.rx_polarization data.tx_polarization"
    yield layout, own_model or name == "ensemble", "the ensemble, which data.file gets by default"
    paths = own_model or name in {"paths", "ensemble"}
    yield "model.patterns", paths, "model.name = paths or ensemble"
    yield "data.pilot_design", data.pilots, "data.pilots"
    yield "data.leakage", data.ris == "on-off", "data.ris = on-off"
    yield "data.insertion_loss", data.ris != "none", "data.ris"
    yield "data.label_snr_db", data.labels in {"noisy", "adce"}, "data.labels = noisy or adce"
    yield "data.local_user", data.training == "local", "data.training = local"
    yield "data.position", data.split == "position", "data.split = position"
    yield (
        "model.filters",
        own_model or name in {"channelnet", "sf-cnn"},
        "model.name = channelnet or sf-cnn",
    )
    yield (
        "model.units model.dropout",
        own_model or name in {"channelnet", "mlp"},
        "model.name = channelnet or mlp",
    )


def _of_training(scenario: Scenario) -> Iterator[Condition]:
    training, votes = scenario.training, scenario.strategy == "vote"
    yield "training.optimizer training.momentum", not votes, "strategy = average"
    weighs = scenario.strategy == "average" or is_plugin(scenario.strategy)
    yield "training.weighting", weighs, "strategy = average"
    yield "attack.kind attack.strength", scenario.attack.share, "attack.share"
    yield (
        "attack.strength",
        not votes or not scenario.attack.strength,
        "a rule that sees more than signs",
    )
    own_steps = training.local_steps > 1 or training.method != "gradient"
    yield "training.local_step", own_steps, "training.local_steps above 1"


def _of_link(scenario: Scenario, has_radio: bool) -> Iterator[Condition]:
    uplink, downlink, channel = scenario.uplink, scenario.downlink, scenario.uplink.channel
    own_channel, own_encoder = is_plugin(channel), is_plugin(uplink.encoder)
    for key, reader in {"snr_db": "awgn", "erasure": "erasure", "ber": "ber"}.items():
        yield f"uplink.{key}", own_channel or channel == reader, f"uplink.channel = {reader}"
    for key, reader in {"snr_db": "awgn", "erasure": "erasure"}.items():
        yield f"downlink.{key}", downlink.channel == reader, f"downlink.channel = {reader}"
    yield "uplink.snr_form", own_channel or "awgn" in {channel, downlink.channel}, "a channel awgn"
    digital = uplink.bits != FLOAT_BITS or own_encoder or uplink.encoder == "top-k"
    modulates = own_channel or (digital and (has_radio or channel == "awgn"))
    yield "uplink.modulation", modulates, "bits on uplink.channel = radio or awgn"
    yield (
        "uplink.error_feedback",
        digital,
        "an encoder that loses something, as with uplink.bits below 32",
    )
    fed_back = uplink.error_feedback and scenario.averages and uplink.encoder == "auto"
    dithers = uplink.bits == 1 and uplink.encoder in {"auto", "sign"} and not fed_back
    yield "uplink.dither", own_encoder or dithers, "uplink.bits = 1, and signs that have no scale"
    votes = not scenario.averages
    yield "uplink.vote", votes or (uplink.vote == "soft" and uplink.bits == 1), "strategy = vote"
    weighs = votes and uplink.vote != "majority" and channel != "aircomp"
    yield "uplink.sign_error", weighs, "a weighted or soft vote on separate sub-bands"


def _of_radio(scenario: Scenario, has_radio: bool) -> Iterator[Condition]:
    radio, allocation, solver = scenario.radio, scenario.allocation, scenario.allocation.solver
    cell = "uplink.channel = radio or aircomp, or a channel with needs_radio = True"
    table = [key for key in DEFAULTS if key.startswith(("radio.", "allocation."))]
    # With one_cell, the setting still places the users.
    table = [key for key in table if not (key == "radio.setting" and scenario.one_cell)]
    yield " ".join(["options.solver.", *table]), has_radio, cell
    drawn = "radio.setting radio.bands radio.antennas radio.elements"
    yield drawn, not radio.file, "the simulated cell, not radio.file"
    yield "radio.antennas", not scenario.one_cell, "one_cell = false; data.tx gives the antennas"
    yield (
        " ".join(f"radio.{key}" for key in [*LINK_AXES, "file_rician_db"]),
        radio.file,
        "radio.file",
    )
    fades = not radio.file or radio.file_rician_db is not None
    yield "radio.correlation", fades, "fading, which radio.file_rician_db adds to a file"
    yield "radio.block_rounds", radio.file or radio.correlation < 1, "radio.correlation below 1"
    yield "radio.csi_error", radio.csi == "error", "radio.csi = error"
    yield "radio.pilot_repeats", radio.csi == "pilots", "radio.csi = pilots"
    yield "radio.scan_pilots radio.tracking_pilots", radio.csi == "tracked", "radio.csi = tracked"
    yield "radio.blockage_db", radio.blocked, "radio.blocked"
    if is_plugin(solver):
        return
    yield "allocation.gamma", solver.startswith("aircomp-dc"), "an aircomp-dc solver"
    selects = solver in {"fast", "thorough", "random-ris", "no-ris"}
    yield "allocation.tie_aware", selects, "the solver fast, thorough, random-ris or no-ris"
    has_ris = (radio.file or radio.elements) and not solver.endswith("no-ris")
    yield "allocation.phase_bits", has_ris, "a RIS"
    searches = allocation.phase_bits and solver in {"fast", "thorough"}
    yield "allocation.discrete", searches, "allocation.phase_bits, and the solver fast or thorough"
