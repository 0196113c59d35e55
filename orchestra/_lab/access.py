"""A lab's folder: where its scheduler listens, and the credentials that every member shows."""

from __future__ import annotations

import contextlib
import datetime
import ipaddress
import json
import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w
from distributed.security import Security

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._config.reading import read_toml
from orchestra._config.values import positive_seconds

SETTINGS, CERTIFICATE, KEY = "lab.toml", "certificate.pem", "key.pem"
LOOPBACK = "127.0.0.1"

_PATIENCE = "20s"
_VALID_DAYS = 3650
_ROLES = ("client", "scheduler", "worker")
_MOST_SCHEDULER_FILE_BYTES = 2**24


@dataclass(frozen=True)
class Access:
    source: str
    """What `--lab` would take to reach it again, from any folder."""
    address: str
    security: Security
    patience_s: float = positive_seconds(_PATIENCE)
    """How long a machine, the scheduler or a client may be silent before the others give it up."""


def find(source: str) -> Access:
    """Take a lab's folder, or an existing Dask cluster's address or scheduler file."""
    if source.startswith(("tcp://", "tls://")):
        return Access(source, source, Security())
    path = Path(source).absolute()
    if not path.is_file():
        return read(path)
    try:
        with path.open("rb") as file:
            address = json.loads(file.read(_MOST_SCHEDULER_FILE_BYTES))["address"]
    except (OSError, ValueError, LookupError, TypeError):
        raise _no_lab(f"{source} is neither a lab's folder nor a Dask scheduler file") from None
    return Access(str(path), str(address), Security())


def read(folder: Path) -> Access:
    if missing := [name for name in (SETTINGS, CERTIFICATE, KEY) if not (folder / name).is_file()]:
        raise _no_lab(f"{folder} is not a lab's folder: it has no {missing[0]}")
    with contextlib.suppress(OSError):  # A copy seldom keeps the permissions.
        (folder / KEY).chmod(0o600)
    files = {f"tls_{role}_cert": str(folder / CERTIFICATE) for role in _ROLES}
    files |= {f"tls_{role}_key": str(folder / KEY) for role in _ROLES}
    security = Security(require_encryption=True, tls_ca_file=str(folder / CERTIFICATE), **files)
    try:
        security.get_connection_args("client")
    except (OSError, ssl.SSLError) as error:
        hint = "Copy the folder again from the machine that started the lab."
        raise refusal(
            "lab_credentials", f"cannot use the credentials in {folder}: {error}", hint=hint
        ) from None
    return Access(str(folder.absolute()), _address(folder), security, _patience_s(folder))


def _setting(folder: Path, key: str, default: str) -> object:
    table, _ = read_toml(folder / SETTINGS)
    if unknown := sorted(table.keys() - {"address", "patience"}):
        hint = suggest(unknown[0], ("address", "patience"), "Keys")
        raise refusal("unknown_key", f'{folder / SETTINGS} has an unknown key, "{unknown[0]}"', hint=hint)
    return table.get(key, default)


def _address(folder: Path) -> str:
    address = str(_setting(folder, "address", ""))
    with contextlib.suppress(ValueError):
        if (parts := urlsplit(address)).scheme == "tls" and parts.hostname and parts.port:
            return address
    raise refusal("bad_value", f'{folder / SETTINGS}: address must be "tls://HOST:PORT", not "{address}"')


def _patience_s(folder: Path) -> float:
    try:
        return positive_seconds(_setting(folder, "patience", _PATIENCE))
    except ValueError as error:
        raise refusal("bad_value", f"{folder / SETTINGS}: patience: {error}") from None


def _no_lab(message: str) -> RefusedError:
    hint = "`orchestra lab start DIR` makes one. Copy the whole folder to each machine."
    return refusal("no_lab", message, hint=hint)


def host_and_port(text: str) -> tuple[str, int]:
    """Read `HOST`, `HOST:PORT` or `:PORT`. With no port, give 0."""
    try:
        parts = urlsplit(text if "://" in text else f"//{text.strip()}")
        host, port = parts.hostname or LOOPBACK, parts.port or 0
    except ValueError:
        raise refusal("usage", f'--listen takes HOST or HOST:PORT, not "{text}"') from None
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address("0.0.0.0" if host == "0" else host).is_unspecified:
            hint = "Give the name or address by which the others know this machine."
            raise refusal("usage", f"--listen {host} is no address that others could connect to", hint=hint)
    return host, port


def create(folder: Path, host: str, port: int) -> None:
    """Make a new lab's folder."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        message = f"{folder} exists, and is not a lab's folder"
        raise refusal("no_lab", message, hint="Name a new or empty folder.")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        for name, content in zip((CERTIFICATE, KEY), _new_credentials(), strict=True):
            with open(folder / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(content)
        write_address(folder, host, port)
    except OSError as error:
        raise refusal("no_lab", f"cannot make {folder}: {error.strerror}") from None


def write_address(folder: Path, host: str, port: int) -> None:
    file = folder / SETTINGS
    patience = _setting(folder, "patience", _PATIENCE) if file.exists() else _PATIENCE
    address = f"tls://[{host}]:{port}" if ":" in host else f"tls://{host}:{port}"
    file.write_text(tomli_w.dumps({"address": address, "patience": patience}), encoding="utf-8")


def _new_credentials() -> tuple[bytes, bytes]:
    """Dask's own would end after a year, and be refused by a machine whose clock is a little slow."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name.from_rfc4514_string("CN=orchestra-lab")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - datetime.timedelta(days=2)).replace(tzinfo=None),
        not_valid_after=(now + datetime.timedelta(days=_VALID_DAYS)).replace(tzinfo=None),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), secret
