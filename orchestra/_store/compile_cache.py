"""Compiled models, kept by a hash of everything that went into them."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import anyio
import filelock

from orchestra._base.cache import cache_dir
from orchestra._base.codec import decode, encode
from orchestra._base.digests import file_digest
from orchestra._base.findings import refusal
from orchestra._system import system
from orchestra.plugin import Reason

_MANIFEST = "manifest.json"


class Entry:
    """One folder of the cache. It appears whole, by a rename, or not at all."""

    def __init__(self, key: str) -> None:
        self.folder = cache_dir() / "compiled" / key
        self.staging = self.folder.with_suffix(".partial")
        # Providers name their binaries after the model, so the key keeps those of two sessions apart.
        self.model = self.folder / f"{key[:12]}_ctx.onnx"

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """A second run waits here, and then finds the first one's work."""
        lock = filelock.FileLock(self.folder.with_suffix(".lock"))
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            while not lock.is_locked:
                try:
                    lock.acquire(blocking=False)
                except filelock.Timeout:
                    await anyio.sleep(0.2)
            shutil.rmtree(self.staging, ignore_errors=True)
            self.staging.mkdir()
            yield
        except OSError as error:
            message = f"cannot write to the compile cache, {self.folder.parent}: {error.strerror}"
            raise refusal("cache_unwritable", message, hint="ORCHESTRA_CACHE_DIR moves it.") from None
        finally:
            if lock.is_locked:
                shutil.rmtree(self.staging, ignore_errors=True)
                lock.release()

    def cold_load_s(self) -> float | None:
        """How long compiling took, or None when the entry is absent or no longer what was written."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
            if all(file_digest(self.folder / name) == digest for name, digest in manifest["files"].items()):
                return float(manifest["cold_load_s"])
        return None

    def reasons(self) -> tuple[Reason, ...]:
        """Why the compiler left nodes on the CPU, which only its log told."""
        manifest = json.loads((self.folder / _MANIFEST).read_bytes())
        return tuple(decode(Reason, each) for each in manifest.get("reasons", ()))

    def size_bytes(self) -> int:
        return sum((self.folder / name).stat().st_size for name in _files(self.folder))

    def commit(self, cold_load_s: float, reasons: Sequence[Reason] = ()) -> None:
        files = {name.as_posix(): file_digest(self.staging / name) for name in _files(self.staging)}
        manifest = json.dumps({"files": files, "cold_load_s": cold_load_s, "reasons": encode(list(reasons))})
        (self.staging / _MANIFEST).write_text(manifest, encoding="utf-8")
        shutil.rmtree(self.folder, ignore_errors=True)
        system.replace(self.staging, self.folder)

    def export(self, target: Path, *, overwrite: bool = False) -> None:
        """Copy the binaries beside `target`, and then the model to it."""
        names = sorted(_files(self.folder), key=lambda name: name.name == self.model.name)
        for name in names:
            source = self.folder / name
            copy = target if source == self.model else target.parent / name
            if copy.exists() and not overwrite:
                if file_digest(copy) != file_digest(source):
                    raise FileExistsError(0, "another file is already there", str(copy))
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial = copy.with_name(f".{copy.name}.partial")
            shutil.copyfile(source, partial)
            system.replace(partial, copy)


def _files(folder: Path) -> list[Path]:
    return [
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.name != _MANIFEST
    ]
