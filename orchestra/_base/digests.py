"""Hashes of files, and a cheap sign that one has changed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FileVersion:
    """A file's hash, and the `file_stamp` that it had just before it was hashed."""

    stamp: str
    digest: str


def joined_digest(digests: list[str]) -> str:
    """Give the SHA-256 of a model: that of its one file, or of its files' hashes joined."""
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def file_digest(path: str | Path) -> str:
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def file_stamp(path: str | Path) -> str:
    """Give a text that changes whenever the file is written or replaced, without reading it."""
    status = Path(path).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"
