"""The installed version, which the base station and its devices must share."""

from importlib.metadata import version

VERSION = version("airfed")
