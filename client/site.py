"""What the operator of a deployed device has settled, and the server's scenario cannot change."""

import importlib.util
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from flwr.app import Context
from pydantic import BaseModel, ConfigDict

from airfed.common.errors import BadInput
from airfed.common.scenario.load import DEFAULTS, PATH_KEYS, TEXT_KEYS

PLUGIN = re.compile(r"\s*([^\s:.]*)[^:]*:(.*)", re.DOTALL)
"""Whatever could be read as `module:name`; the groups are the top package and the name."""


class Site(BaseModel):
    model_config = ConfigDict(frozen=True)

    kit: Path
    files: Path | None = None
    """The one folder whose data files and plug-ins the server may name."""
    data: Path | None = None
    """A file of channels that this device alone has. The next two say how it is read."""
    variable: str | None = None
    axes: str | None = None

    def adapt(self, keys: dict[str, Any]) -> dict[str, Any]:
        """The server's scenario, by dotted key, as this device runs it."""
        for name in keys.keys() - TEXT_KEYS:
            if isinstance(keys[name], str) and (plugin := PLUGIN.match(keys[name])):
                self._admit_plugin(name, keys[name], *plugin.groups())
        keys = dict(keys)
        if self.data:
            if keys["task"] != "estimation":
                raise BadInput(f"--data holds channels, but the run's task is {keys['task']}.")
            if not keys["data.file"]:
                # These describe the simulation, and a file has its own.
                keys |= dict.fromkeys(("data.rx", "data.tx", "data.array"))
            keys["data.file"] = None
        for name in PATH_KEYS:
            if name.startswith("data.") and keys[name] not in {None, DEFAULTS[name]}:
                keys[name] = self._locate(name, Path(keys[name]))
        if self.data:
            keys |= {"data.file": self.data, "data.split": "own"}
            keys |= {"data.variable": self.variable, "data.axes": self.axes}
        return keys

    def _locate(self, name: str, path: Path) -> Path:
        """A path of the server's: the same if it lies in `files`, or else its last part there."""
        if self.files:
            for place in (path, self.files / path.name):
                if ".." not in place.parts and place.is_relative_to(self.files) and place.exists():
                    return place
        raise BadInput(
            f"{name} is {path.name}, which this device does not offer. "
            "Put it in a folder, and start the client with --files FOLDER."
        )

    def _admit_plugin(self, name: str, value: str, package: str, attribute: str) -> None:
        if self.files and package.isidentifier() and attribute.isidentifier():
            if str(self.files) not in sys.path:
                sys.path.append(str(self.files))
            spec = importlib.util.find_spec(package)
            places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
            if places and all(Path(place).parent == self.files for place in places):
                return
        raise BadInput(
            f"{name} is the plug-in {value}, which this device does not offer. "
            "Put its module in a folder, and start the client with --files FOLDER."
        )


def site_of(context: Context) -> Site | None:
    """None outside a deployment."""
    return _read(str(context.node_config.get("site", "")))


@cache
def _read(name: str) -> Site | None:
    return Site.model_validate_json(Path(name).read_bytes()) if name else None
