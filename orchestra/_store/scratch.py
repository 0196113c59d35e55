"""A run's temporary folder. One that a killed run left behind is removed by the next."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

_PREFIX = "orchestra-scratch-"
_LOCK, _CLAIMED = ".lock", ".claimed"
_LONGEST_UNCLAIMED_S = 3600.0


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    for earlier in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        if _is_abandoned(earlier):
            shutil.rmtree(earlier, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        filelock.FileLock(Path(name, _LOCK)),  # The system lets go of it when the process dies.
    ):
        Path(name, _CLAIMED).touch()
        yield Path(name)


def _is_abandoned(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        if folder.is_symlink():
            return False
        if not (folder / _CLAIMED).exists():  # Its run may be about to take the lock.
            return time.time() - folder.stat().st_mtime > _LONGEST_UNCLAIMED_S
        with filelock.FileLock(folder / _LOCK, blocking=False):
            return True
    return False
