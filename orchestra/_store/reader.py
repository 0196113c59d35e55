"""Reading and validating the files of a run folder."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from orchestra._base.codec import decode
from orchestra._base.conforming import mismatches
from orchestra._base.findings import RefusedError, refusal
from orchestra._result.run import FORMAT, Result
from orchestra._store.folder import CHECKPOINT, LOCK, RESULT

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What JSON of the wrong shape raises, somewhere between parsing and judging."""


def read_result(file: Path) -> Result:
    with reading(file):
        return _result(json.loads(file.read_bytes()), file)


def read_saved(folder: Path) -> Result | None:
    """Give None when `result.json` is missing or torn, which the journal can mend."""
    file = folder / RESULT
    with reading(file):
        try:
            document = json.loads(file.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return _result(document, file)


def read_checkpoint(folder: Path) -> tuple[Result, int] | None:
    """Give a soak's last snapshot and how much of the journal it covers, or None if it cannot be used."""
    file = folder / CHECKPOINT
    with contextlib.suppress(RefusedError), reading(file):
        document = json.loads(file.read_bytes())
        return _result(document["result"], file), int(document["events_offset"])
    return None


def in_use(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    try:
        with filelock.FileLock(folder / LOCK, blocking=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def check_format(found: int, file: Path) -> None:
    if found > FORMAT:
        message = f"{file} is in format {found}, and this Orchestra reads up to {FORMAT}"
        raise refusal("newer_format", message, hint="Upgrade Orchestra.")


def validated(result: Result, file: Path) -> Result:
    if fault := next(mismatches(Result, result, "result"), None):
        raise refusal("bad_result", f"{file} is damaged: {fault}")
    return result


def _result(document: dict[str, Any], file: Path) -> Result:
    check_format(document["format"], file)
    _upgrade(document)
    return validated(decode(Result, {**document, "verdict": document["verdict"]}), file)


def _upgrade(document: dict[str, Any]) -> None:
    """Release 1, and release 2's tests, counted the answers that they compared in `checks` alone."""
    for case in document.get("cases", ()):
        for session in case.get("sessions", {}).values():
            verify = session.get("verify", {})
            if verify.get("checks") and ("checked" not in verify or case.get("outcome")):
                verify["checked"] = verify["checks"]


@contextlib.contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn whatever goes wrong with `file` into a refusal."""
    try:
        yield
    except OSError as error:
        raise refusal("no_result", f"cannot read {file}: {error.strerror}") from None
    except MALFORMED:
        raise refusal("bad_result", f"{file} was not written by Orchestra, or is damaged") from None
