"""The files that a machine has been sent, each kept once under its hash."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._lab.messages import FilePiece, inside
from orchestra._system import system

_KEPT_S = 30 * 86400
_LARGEST_COPIED_BYTES = (
    2**24
)  # A provider may write to a small file, such as a cache, and a link would share that.


class FileCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._arriving = ("", 0)
        """The hash that the file now arriving should have, and how much of it has come."""
        self._hash = hashlib.sha256()
        self._partial = folder / f".{os.urandom(8).hex()}.partial"

    def lacks(self, digests: Iterable[str]) -> list[str]:
        missing = []
        for digest in digests:
            try:
                os.utime(inside(self._folder, digest))  # It is in use, and so is not to be swept away.
            except FileNotFoundError:
                missing.append(digest)
        return missing

    def add(self, piece: FilePiece) -> None:
        """Take the next piece of a file. One that is sent again, after a lost answer, changes nothing."""
        target = inside(self._folder, piece.digest)
        if target.exists():
            return
        if not piece.offset:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._partial.write_bytes(b"")
            self._arriving, self._hash = (piece.digest, 0), hashlib.sha256()
        if self._arriving != (piece.digest, piece.offset):
            return
        try:
            with self._partial.open("ab") as file:
                file.write(piece.data)
                if piece.last:
                    file.flush()
                    system.flush(file.fileno())
        except OSError:
            self._partial.unlink(missing_ok=True)  # The disk is probably full of it.
            raise
        self._hash.update(piece.data)
        self._arriving = piece.digest, piece.offset + len(piece.data)
        if piece.last and self._hash.hexdigest() == piece.digest:
            system.replace(self._partial, target)

    def lay_out(self, files: Mapping[str, str], folder: Path) -> None:
        for name, digest in files.items():
            path = inside(folder, name)
            try:
                (path.parent if digest else path).mkdir(parents=True, exist_ok=True)
                if digest:
                    _place(inside(self._folder, digest), path)
            except OSError as error:
                raise refusal("lab_files", f"cannot put {path} in place: {error.strerror}") from None


def _place(source: Path, target: Path) -> None:
    target.touch(exist_ok=False)  # Two names may be one here, if they differ only in letter case.
    if source.stat().st_size > _LARGEST_COPIED_BYTES:
        with contextlib.suppress(OSError):  # Not every file system has links.
            target.unlink()
            target.hardlink_to(source)
            return
    shutil.copyfile(source, target)


def sweep(folder: Path) -> None:
    """Delete each file or folder in `folder` that has gone unused for a month."""
    for path in folder.glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - max(each.stat().st_mtime for each in (path, *path.rglob("*"))) > _KEPT_S:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
