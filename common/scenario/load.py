"""From a preset or a TOML file, and overrides, to a validated scenario."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from airfed.common.errors import BadInput, suggestion
from airfed.common.scenario.schema import Scenario, flatten
from airfed.common.scenario.sections.uplink import FLOAT_BITS

FORMAT = 1
PRESETS = Path(__file__).with_name("presets")
DEFAULTS = Scenario().flat()
SETTLED_BY_FILE: dict[str, dict[str, Any]] = {
    "radio.file": {"users": 8},
    "data.file": {"data.rx": 32, "data.tx": 128, "data.array": "imperfect"},
}
"""For each file key, the keys that follow from it, with their values when there is no file."""
PATH_KEYS = {name for name in DEFAULTS if name.endswith((".file", ".folder"))}
TEXT_KEYS = {*PATH_KEYS, "data.variable", "data.axes"}


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def preset_path(name: str) -> Path:
    if name.lower() not in preset_names():
        hint = suggestion(name, preset_names())
        raise BadInput(f"{name} is neither a preset nor a file. {hint}")
    return PRESETS / f"{name.lower()}.toml"


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE strings as overrides. A value is TOML, or else a bare string."""
    overrides: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise BadInput(f"--set {setting}: write it as KEY=VALUE, such as rounds=100.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text or None
        overrides[name] = (
            text or None if name in TEXT_KEYS and not isinstance(value, str) else value
        )
    return overrides


def load_scenario(
    source: str | Path = "default", overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Read a preset or a TOML file, and apply `overrides` by dotted key.

    A path in a file is relative to that file; one in `overrides`, to the working directory.
    """
    path = Path(source).expanduser()
    stated = _anchor(dict(overrides or {}), Path())
    if path.is_file():
        keys = _anchor(read_keys(path), path.parent) | stated
    elif path.suffix or len(path.parts) > 1:
        raise BadInput(f"{source}: there is no such scenario file.")
    else:
        keys = read_keys(preset_path(str(source)))
        for file_key in SETTLED_BY_FILE.keys() & stated.keys():
            keys = {name: keys[name] for name in keys.keys() - SETTLED_BY_FILE[file_key].keys()}
        keys |= stated
    return _settle(validate_keys(keys))


def read_keys(path: Path) -> dict[str, Any]:
    """What a scenario file states, by dotted key."""
    try:
        keys = flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save the scenario as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"{path} cannot be read as TOML: {error}") from None
    if (version := keys.pop("format", FORMAT)) != FORMAT:
        raise BadInput(f"{path} has format {version!r}; this airfed reads {FORMAT}. Upgrade it.")
    return keys


def _anchor(keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    for name in PATH_KEYS:
        if isinstance(value := keys.get(name), str | Path):
            keys[name] = (folder / Path(value).expanduser()).resolve() if value else None
    return keys


def validate_keys(keys: dict[str, Any]) -> Scenario:
    tables: dict[str, Any] = {}
    for name, value in keys.items():
        if name not in DEFAULTS:
            same_leaf = [known for known in DEFAULTS if known.endswith(f".{name.split('.')[-1]}")]
            hint = suggestion(name, same_leaf or DEFAULTS)
            raise BadInput(f"{name} is not a scenario key. {hint}")
        section, _, leaf = name.rpartition(".")
        (tables.setdefault(section, {}) if section else tables)[leaf] = value
    try:
        return Scenario.model_validate(tables)
    except ValidationError as error:
        raise BadInput("\n".join(_explain(fault) for fault in error.errors())) from None


def _explain(fault: Mapping[str, Any]) -> str:
    name = ".".join(part for part in fault["loc"][:2] if isinstance(part, str))
    cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name} is {fault['input']!r}, but {cause}." if name in DEFAULTS else f"{cause}."


def _settle(scenario: Scenario) -> Scenario:
    """Give values to the keys whose defaults depend on other keys."""
    keys = scenario.flat()
    settled: dict[str, Any] = {"uplink.bits": 1 if scenario.strategy == "vote" else FLOAT_BITS}
    for file_key, defaults in SETTLED_BY_FILE.items():
        settled |= {} if keys[file_key] else defaults
    if scenario.radio.file:
        from airfed.common.radio.file import read_uplink  # Loads NumPy, which is slow to start.

        settled["users"] = read_uplink(scenario.radio.file)[0].devices
        if scenario.users not in {None, settled["users"]}:
            raise BadInput(
                f"users is {scenario.users}, but {scenario.radio.file} holds "
                f"{settled['users']} devices. Leave users out."
            )
    scenario = validate_keys(keys | {name: settled[name] for name in settled if keys[name] is None})
    if strangers := set(scenario.radio.blocked) - set(range(scenario.user_count)):
        raise BadInput(
            f"radio.blocked names user {min(strangers)}, "
            f"but the users are 0 to {scenario.user_count - 1}."
        )
    return scenario
