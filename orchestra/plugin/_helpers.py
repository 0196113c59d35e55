"""Functions that several plugins need."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from orchestra.plugin._provider import Finding


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Give the valid name that `name` may be a misspelling of. A `cutoff` nearer to 1 is stricter."""
    import difflib  # Only a mistake needs it.

    by_lower = {candidate.lower(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def library_stamp(path: Path) -> str:
    """Give text that changes whenever a library is rebuilt, to stand for its version in `facts`."""
    built = path.stat()
    return f"{path.name} ({built.st_size} bytes, modified {built.st_mtime_ns})"


def cache_in_use(key: str, folder: str | Path) -> list[Finding]:
    """Give a note if a provider's own cache holds files, which may stand in for the compile being tested."""
    if not any(files for _, _, files in os.walk(folder)):
        return []
    message = f"the cache in {folder} already holds files, so earlier work may be reused"
    hint = "Empty it to test a fresh compile, or to time a first load."
    return [Finding(code="cache_in_use", severity="info", key=key, message=message, hint=hint)]
