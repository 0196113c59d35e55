"""Reading a run folder."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from orchestra._base.codec import decode
from orchestra._base.findings import refusal
from orchestra._result.run import FORMAT, Result
from orchestra._store.folder import CHECKPOINT, EVENTS, LOCK, RESULT


def read_result(path: Path) -> Result:
    file = path / RESULT if path.is_dir() else path
    with _reading(file):
        return _result(json.loads(file.read_bytes()), file)


def read_checkpoint(folder: Path) -> tuple[Result, int] | None:
    """The result before judging, and how much of the events it covers."""
    file = folder / CHECKPOINT
    with _reading(file), contextlib.suppress(FileNotFoundError):
        document = json.loads(file.read_bytes())
        return _result(document["result"], file), int(document["events_offset"])
    return None


def read_events(folder: Path, offset: int = 0) -> Iterator[dict[str, Any]]:
    """A line torn by a power cut or a full disk is passed over."""
    with _reading(folder / EVENTS), (folder / EVENTS).open("rb") as file:
        file.seek(offset)
        for line in file:
            try:
                event = json.loads(line)
            except ValueError:
                continue
            if isinstance(event, dict):
                yield event


def in_use(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    try:
        with filelock.FileLock(folder / LOCK, blocking=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def _result(document: dict[str, Any], file: Path) -> Result:
    if document["format"] > FORMAT:
        message = f"{file} is in format {document['format']}, and this Orchestra reads up to {FORMAT}"
        raise refusal("newer_format", message, hint="Upgrade Orchestra.")
    return decode(Result, {**document, "verdict": document["verdict"]})


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal("no_result", f"cannot read {file}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise refusal("bad_result", f"{file} was not written by Orchestra, or is damaged") from None
