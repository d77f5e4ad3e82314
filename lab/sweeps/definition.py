"""What a sweep varies and plots, as a TOML file or a call states it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError

from airfed.common.errors import BadInput, suggestion
from airfed.common.scenario.load import anchor, parse_value, read_toml
from airfed.common.scenario.schema import dotted_keys
from airfed.common.scenario.sections.keys import Section, Whole, listed

MAX_POINTS = 10_000


class Panel(Section):
    """One plot. `x` and `y` are columns of the sweep's tables."""

    x: str | None = None
    y: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)
    table: str | None = None
    """Needed only where the columns do not show which is meant."""
    title: str = ""
    only: dict[str, list[Any]] = Field(default_factory=dict)
    """For some axes, the values that are drawn."""
    references: dict[str, str] = Field(default_factory=dict)
    """Columns that are drawn once, from the first curve's runs, by their names in the legend."""
    x_label: str | None = None
    y_label: str | None = None
    x_scale: Literal["linear", "log"] = "linear"
    y_scale: Literal["linear", "log"] = "linear"


class Definition(Section):
    """A base scenario, keys set on it, and the axes whose every combination is run."""

    scenario: str = "default"
    seeds: Annotated[Whole, Field(ge=1, le=MAX_POINTS)] | list[Whole] | None = None
    """How many, counted from 0, or which. By default, the scenario's own."""
    set: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, Any] = Field(default_factory=dict)
    """A key with its values, or a name with tables of keys that change together."""
    plot: Annotated[list[Panel], BeforeValidator(listed)] = Field(default_factory=list)
    _given: list[str] = PrivateAttr(default_factory=list)

    @property
    def given(self) -> list[str]:
        """The keys that must have an effect: those that are varied, or set by the caller."""
        return [*self.vary, *self._given]


def is_definition(path: Path) -> bool:
    return path.is_file() and not read_toml(path).keys().isdisjoint(Definition.model_fields)


def load_definition(
    source: str | Path,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    full: bool = False,
) -> Definition:
    """From a sweep file, or around a scenario. The other arguments win over the file's."""
    path = Path(source).expanduser()
    from_file = is_definition(path)
    table = read_toml(path) if from_file else {"scenario": str(source)}
    larger = table.pop("full", None)
    if full and larger is None:
        raise BadInput(f"--full needs a [full] table, and {source} has none.")
    layers = [_checked(one, source) for one in ([table, larger] if full else [table])]
    if from_file:
        layers = [_anchored(layer, path.parent) for layer in layers]
    axes = {name: _values(name, values) for name, values in (vary or {}).items()}
    stated: dict[str, Any] = {"set": dict(settings or {}), "vary": axes}
    if seeds is not None:
        stated["seeds"] = seeds if isinstance(seeds, int) else _values("seeds", seeds)
    layers.append(_checked(stated, "The sweep"))

    merged: dict[str, Any] = {"set": {}, "vary": {}}
    for layer in layers:
        if "seed" in layer["set"]:
            merged.pop("seeds", None)
        for ours, theirs in (("set", "vary"), ("vary", "set")):
            for name in layer[ours]:
                merged[theirs].pop(name, None)
        merged |= layer | {part: merged[part] | layer[part] for part in ("set", "vary")}
    if "seed" in merged["vary"]:
        merged["seeds"] = merged["vary"].pop("seed")
    definition = Definition(**_checked(merged, source))
    definition._given = [key for key, value in layers[-1]["set"].items() if value is not None]
    return definition


def parse_axes(options: Iterable[str]) -> dict[str, list[Any]]:
    """KEY=A,B,C strings as axes."""
    axes = {}
    for option in options:
        name, _, text = (part.strip() for part in option.partition("="))
        if not text:
            raise BadInput(f"--vary {option}: write it as KEY=A,B, such as uplink.bits=2,4,8.")
        values = parse_value("", f"[{text}]")
        bare = [parse_value(name, part.strip()) for part in text.split(",")]
        axes[name] = values if isinstance(values, list) else bare
    return axes


def _values(name: str, values: Any) -> list[Any]:
    """Ranges, tuples and NumPy's arrays as lists of plain values."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise BadInput(f"{name} is {values!r}, but a sweep needs a list of values.")
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]


def _checked(table: Any, source: str | Path) -> dict[str, Any]:
    """What `table` states, with dotted keys."""
    try:
        stated = Definition.model_validate(table).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        names = [part for part in fault["loc"] if isinstance(part, str) and part.isidentifier()]
        cause = f"{fault['msg']}."
        if fault["type"] == "extra_forbidden":
            known = Panel.model_fields if len(names) > 1 else [*Definition.model_fields, "full"]
            hint = suggestion(names[-1], known)
            cause = f"a sweep has no such entry; scenario keys go under [set]. {hint}"
        raise BadInput(f"{source}: {'.'.join(names)}: {cause}") from None
    stated |= {part: dotted_keys(stated.get(part, {})) for part in ("set", "vary")}
    if both := stated["set"].keys() & stated["vary"].keys():
        raise BadInput(f"{source}: {min(both)} is both set and varied. Remove one.")
    for name, values in stated["vary"].items():
        if not isinstance(values, list) or not values:
            raise BadInput(f"{source}: vary.{name} is {values!r}, but should be a list of values.")
    return stated


def _anchored(layer: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Scenario files, data and plug-ins are looked for beside the sweep file."""

    def keys(stated: dict[str, Any]) -> dict[str, Any]:
        base = stated.get("scenario")
        beside = isinstance(base, str) and (folder / base).is_file()
        return anchor(stated, folder) | ({"scenario": str(folder / str(base))} if beside else {})

    def case(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return keys(dotted_keys(value)) | {key: value[key] for key in value.keys() & {"label"}}
        moved = keys({name: value})
        return value if moved[name] == value else {"label": value, **moved}

    vary = {name: [case(name, one) for one in values] for name, values in layer["vary"].items()}
    base = keys({name: layer[name] for name in layer.keys() & {"scenario"}})
    return layer | base | {"set": keys(layer["set"]), "vary": vary}
