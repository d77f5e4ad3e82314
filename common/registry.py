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
    base: type = object
    """What a plug-in that is a class must derive from."""

    def __getitem__(self, name: str) -> Part:
        if plugins.is_plugin(name):
            part = plugins.load(self.key, name)
            if isinstance(part, type) and not issubclass(part, self.base):
                raise BadInput(
                    f"{self.key} is {part.__name__}, which is no {self.base.__name__}. Derive it "
                    f"from {self.base.__module__}.{self.base.__name__}, or name it in another key."
                )
            return cast(Part, part)
        try:
            return self.parts[name.lower()]
        except KeyError:
            hint = suggestion(name, self.parts)
            raise BadInput(f"{self.key}: there is no {name!r}. {hint}") from None
