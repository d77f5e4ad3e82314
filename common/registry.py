"""Named choices for one scenario key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from airfed.common import plugins
from airfed.common.errors import BadInput, suggestion

Part = TypeVar("Part")


@dataclass(frozen=True)
class Registry(Generic[Part]):
    """The parts that the scenario key `key` may name, besides any `module:name`."""

    key: str
    parts: Mapping[str, Part]

    def __getitem__(self, name: str) -> Part:
        if plugins.is_plugin(name):
            return cast(Part, plugins.load(self.key, name))
        try:
            return self.parts[name.lower()]
        except KeyError:
            hint = suggestion(name, self.parts)
            raise BadInput(f"{self.key}: there is no {name!r}. {hint}") from None
