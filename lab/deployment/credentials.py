"""Making the kits of a deployment, and checking one."""

import ipaddress
import re
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from airfed.common.errors import BadInput
from airfed.common.transport.kit import Kit

SERVER_KIT = "server.kit"
PORT = 9092
LIFETIME = timedelta(days=3650)
HOST_NAME = re.compile(
    r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
)


def user_kit(user: int) -> str:
    return f"user-{user}.kit"


def make_kits(folder: Path, host: str, users: int, port: int = PORT) -> None:
    """The authority's own key is not kept, so nobody can add a user afterwards."""
    host = host.strip().lower()
    if host in {"0.0.0.0", "::"}:
        raise BadInput(f"--host is {host}. Give the name or address at which clients reach it.")
    # The SuperLink shows the same certificate on loopback.
    names = x509.SubjectAlternativeName(dict.fromkeys(map(_name, (host, "127.0.0.1"))))
    if any(folder.glob("*.kit")):
        raise BadInput(f"{folder} holds kits already, and keeps them. Choose another with --out.")
    authority, keys = _Authority(), [_new_key() for _ in range(users)]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (ignored := folder / ".gitignore").exists():
        ignored.write_text("*.kit\n")

    def kit(key: ec.EllipticCurvePrivateKey, certificate: str, **rest: object) -> Kit:
        pems = {"authority": authority.certificate, "certificate": certificate}
        pems["key"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        return Kit.model_validate({"host": host, "port": port, **pems, **rest})

    as_client = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    as_server = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    for user, key in enumerate(keys):
        certificate = authority.certify(f"user-{user}", key, as_client)
        kit(key, certificate, user=user).write(folder / user_kit(user))
    certificate = authority.certify("server", key := _new_key(), as_server, names)
    public = serialization.PublicFormat.SubjectPublicKeyInfo
    public_keys = [one.public_key().public_bytes(Encoding.PEM, public).decode() for one in keys]
    kit(key, certificate, public_keys=public_keys).write(folder / SERVER_KIT)


def private_key(kit: Kit, path: Path) -> ec.EllipticCurvePrivateKey:
    """The key of the kit from `path`, once it is known to fit the kit's certificates."""
    try:
        key = serialization.load_pem_private_key(kit.key.encode(), None)
        certificate = x509.load_pem_x509_certificate(kit.certificate.encode())
        x509.load_pem_x509_certificate(kit.authority.encode())
        if isinstance(key, ec.EllipticCurvePrivateKey) and (
            certificate.public_key() == key.public_key()
        ):
            return key
    except (TypeError, ValueError):
        pass
    raise BadInput(f"{path} is damaged. Copy it again from where `airfed provision` put it.")


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if HOST_NAME.fullmatch(host):
            return x509.DNSName(host)
    raise BadInput(f"--host {host} is no host name or IP address. Give it without scheme or port.")


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


class _Authority:
    def __init__(self) -> None:
        self._key, self._name = _new_key(), f"airfed {secrets.token_hex(8)}"
        # Of the nine uses of a key, only the sixth: signing certificates.
        signing = x509.KeyUsage(*(use == 5 for use in range(9)))
        self.certificate = self.certify(self._name, self._key, signing)

    def certify(
        self, name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> str:
        subject, issuer = (
            x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, one)]) for one in (name, self._name)
        )
        # Backdated, so that a clock that is behind is met by a message that says so.
        start = datetime.now(UTC) - timedelta(days=2)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(start).not_valid_after(start + LIFETIME)
        builder = builder.add_extension(x509.BasicConstraints(key is self._key, None), True)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, False)
        return builder.sign(self._key, hashes.SHA384()).public_bytes(Encoding.PEM).decode()
