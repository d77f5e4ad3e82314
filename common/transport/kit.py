"""A kit: the one file of credentials that a machine needs to take part in a deployment."""

import os
import tomllib
from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from airfed.common.errors import BadInput

LARGEST_BYTES = 2**23


class Kit(BaseModel):
    """Certificates and keys are PEM."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    host: str
    port: int = Field(ge=1, le=65534)
    """Of the Fleet routes. The stream has the next one."""
    user: int | None = None
    """None in the server's kit. The server goes by the certificate, not by this."""
    authority: str
    certificate: str
    key: str = Field(repr=False)
    public_keys: list[str] = []
    """In the server's kit: each user's."""

    @classmethod
    def read(cls, path: Path, role: Literal["server", "client"]) -> Self:
        try:
            with path.open("rb") as file:
                kit = cls.model_validate(tomllib.loads(file.read(LARGEST_BYTES).decode()))
        except OSError as error:
            raise BadInput(f"{path} cannot be read: {error.strerror}. Name a .kit file.") from None
        except ValueError:
            # The parsers' own messages could quote the key.
            raise BadInput(f"{path} is not a kit. Make one with `airfed provision`.") from None
        if (kit.user is None) != (role == "server"):
            wanted = "server.kit" if role == "server" else "one of the user-N.kit files"
            raise BadInput(f"{path} is not a {role}'s kit. Use {wanted}.")
        return kit

    def write(self, path: Path) -> None:
        text = tomli_w.dumps(self.model_dump(exclude_none=True), multiline_strings=True)
        write_secret(path, text.encode())

    @property
    def fleet_address(self) -> str:
        return address(self.host, self.port)

    @property
    def stream_port(self) -> int:
        return self.port + 1

    @property
    def stream_address(self) -> str:
        return address(self.host, self.stream_port)


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def write_secret(path: Path, data: bytes) -> Path:
    """A new file that only its owner can read, from its first byte on."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
    return path
