"""The one check on every path that a user names for output: it may hold only our own earlier output.

A file is known for ours by its signature. One that can carry none, such as a model that the runtime saves,
is known by a receipt in the cache.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from orchestra._base.cache import cache_dir
from orchestra._base.findings import RefusedError, refusal

_END_BYTES = 4096


@dataclass(frozen=True)
class FileKind:
    name: str
    signature: str = ""
    """A pattern that the start and the end of such a file match, when they are put together."""


def check_file(path: Path, kind: FileKind | None, key: str = "") -> None:
    """Refuse unless `path` is new, empty, a stream, or an earlier file of `kind`. None replaces nothing."""
    try:
        if path.is_dir():
            raise _unwritable(path, "it is a folder", key)
        if kind is None and os.path.lexists(path):
            raise refusal("out_exists", f"{path} already exists", key=key, hint="Remove it, or name another.")
        if kind and path.is_file() and path.stat().st_size and not _is_ours(path, kind):
            message = f"{path} already exists, and is not an earlier {kind.name} of Orchestra's"
            hint = "It was left as it is. Name another file, or remove it."
            raise refusal("out_exists", message, key=key, hint=hint)
        _check_writable(path, key)
    except OSError as error:
        raise _unwritable(path, error.strerror, key) from None


def check_new_folder(path: Path) -> None:
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            message = f"{path} already exists, and a run never overwrites anything"
            raise refusal("out_exists", message, hint="Give --out a new or empty folder.")
        _check_writable(path, "")
    except OSError as error:
        raise _unwritable(path, error.strerror, "") from None


def write_file(path: Path, kind: FileKind, content: bytes) -> None:
    """Check again, since the work since the first check may have taken days."""
    check_file(path, kind)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, error.strerror, "") from None


class Receipts:
    """The files without a signature that one run may write, as often as it likes."""

    def __init__(self) -> None:
        self._reserved: set[tuple[Path, FileKind]] = set()

    def reserve(self, path: Path, kind: FileKind, key: str) -> None:
        if (path, kind) not in self._reserved:
            check_file(path, kind, key)
            self._reserved.add((path, kind))

    def save(self) -> None:
        for path, kind in self._reserved:
            with contextlib.suppress(OSError):  # With no receipt, the next run only refuses the file.
                stamp, receipt = _stamp(path), _receipt(path, kind)
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.write_bytes(stamp)


def _is_ours(path: Path, kind: FileKind) -> bool:
    if not kind.signature:
        receipt = _receipt(path, kind)
        return receipt.is_file() and receipt.read_bytes() == _stamp(path)
    with path.open("rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(len(ends), path.stat().st_size - _END_BYTES))
        ends += file.read(_END_BYTES)
    return bool(re.search(kind.signature.encode(), ends.replace(b"\r\n", b"\n")))


def _receipt(path: Path, kind: FileKind) -> Path:
    name = hashlib.sha256(os.fsencode(f"{kind.name}\n{os.path.realpath(path)}")).hexdigest()
    return cache_dir() / "written" / name[:32]


def _stamp(path: Path) -> bytes:
    status = path.stat()
    return b"%d %d" % (status.st_size, status.st_mtime_ns)


def _check_writable(path: Path, key: str) -> None:
    """Make nothing, since the path may lie in a run folder that has to be empty."""
    whole = path.absolute()
    nearest = next((each for each in (whole, *whole.parents) if each.exists()), whole)
    if nearest != whole and not nearest.is_dir():
        raise _unwritable(path, f"{nearest} is not a folder", key)
    if not os.access(nearest, os.W_OK):
        raise _unwritable(path, f"{nearest} is read-only", key)


def _unwritable(path: Path, reason: str | None, key: str) -> RefusedError:
    hint = "Name a place that you can write to."
    return refusal("out_unwritable", f"cannot write {path}: {reason}", key=key, hint=hint)
