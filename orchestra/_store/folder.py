"""The run folder: `config.toml`, `events.jsonl`, `log.jsonl`, `result.json` and a checkpoint."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from orchestra._base.catalogue import with_effects
from orchestra._base.codec import encode
from orchestra._base.findings import FindingsError, RefusedError, refusal
from orchestra._base.json_text import json_pieces
from orchestra._base.secrets import Secrets
from orchestra._base.verdicts import worst
from orchestra._protocol.events import Event, Noted
from orchestra._result.run import Result
from orchestra._store.destinations import check_new_folder
from orchestra._system import system
from orchestra._system.interface import HeldError
from orchestra.plugin import Finding

EVENTS, RESULT, CHECKPOINT, LOCK = "events.jsonl", "result.json", "checkpoint.json", ".lock"
POSTINGS = "lab.json"
"""Only in a lab's run: which machine has which case."""
OWN_NAMES = (EVENTS, RESULT, CHECKPOINT, LOCK, POSTINGS, "log.jsonl", "config.toml")

DEFAULT_PARENT = "orchestra-runs"
_PATIENCE_S = 0.5


class RunFolder:
    """Holds what it is given until `create`, so that a refused run leaves nothing behind.

    A write that fails sets `failure` instead of raising, since writes happen in the middle of other work.
    """

    def __init__(self, secrets: Secrets) -> None:
        self.path: Path | None = None
        self.failure: Finding | None = None
        self._secrets = secrets
        self._held: list[tuple[str, dict[str, Any]]] = []
        self._outdated: set[str] = set()
        self._files: dict[str, BinaryIO] = {}
        self._stack = contextlib.ExitStack()

    def create(self, out: Path | None, name: str) -> None:
        try:
            self._open(_claim(out) if out else _claim_default(name))
        except OSError as error:
            message = f"cannot make the run folder {error.filename}: {error.strerror}"
            raise refusal("out_unwritable", message, hint="Name another with --out.") from None

    def reopen(self, path: Path) -> None:
        """Carry on with a stored run's journal, in place of the events held so far."""
        self._held = [(name, record) for name, record in self._held if name != EVENTS]
        try:
            self._open(path)
        except OSError as error:
            raise refusal("folder_in_use", f"cannot take over {path}: {error}") from None

    def _open(self, path: Path) -> None:
        with contextlib.ExitStack() as stack:
            # The system lets go of the lock when the process dies, however it dies.
            stack.enter_context(filelock.FileLock(path / LOCK, blocking=False))
            for name in (EVENTS, "log.jsonl"):
                file = self._files[name] = stack.enter_context((path / name).open("a+b", buffering=0))
                if file.tell() and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                    file.write(b"\n")  # Ends a torn line.
            self._stack = stack.pop_all()
        self.path = path.absolute()
        held, self._held = self._held, []
        for name, record in held:
            self.append(name, record)

    def add_event(self, event: Event) -> None:
        self.append(EVENTS, {"event": event.NAME, "time": round(time.time(), 3), **encode(event)})

    def sync(self) -> None:
        """Make the events so far survive a power cut."""
        if self.path:
            try:
                system.flush(self._files[EVENTS].fileno())
            except OSError as error:
                self._failed(EVENTS, error)

    def append(self, name: str, record: dict[str, Any]) -> None:
        if self.path is None:
            self._held.append((name, record))
            return
        line = f"{json.dumps(self._secrets.mask(record), separators=(',', ':'))}\n".encode()
        try:
            while line:  # A disk that is filling takes a part, and gives an error only for the rest.
                line = line[self._files[name].write(line) :]
        except OSError as error:
            self._failed(name, error)

    def write(self, name: str, text: str) -> None:
        self._write(name, [text])

    def _write_json(self, name: str, document: dict[str, Any], indent: int | None = None) -> bool:
        pieces = json_pieces(self._secrets.mask(document), indent)
        return self._write(name, itertools.chain(pieces, "\n"))

    def _write(self, name: str, pieces: Iterable[str]) -> bool:
        """Replace a file atomically, so that a reader or a power cut never sees half of it."""
        if self.path is None:
            return False
        partial = self.path / f".{name}.partial"
        try:
            with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(pieces)
                file.flush()
                system.flush(file.fileno())
            self._put(partial, self.path / name)
        except OSError as error:
            self._failed(name, error)
            return False
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
        return True

    def _put(self, partial: Path, target: Path) -> None:
        """A program that holds the target open must not end the run: the journal has all that it would."""
        self._outdated.discard(target.name)
        try:
            system.replace(partial, target, patience_s=_PATIENCE_S)
        except HeldError:
            try:
                shutil.copyfile(partial, target)  # Most readers allow this. The journal mends a torn file.
            except OSError:
                self._outdated.add(target.name)

    def warnings(self) -> list[Finding]:
        """Say so if the last attempt to save the result left an earlier one in its place."""
        if RESULT not in self._outdated:
            return []
        message = f"{RESULT} is out of date, since another program has it locked"
        hint = "Nothing is lost: `orchestra report FOLDER --json` gives the final result."
        return [Finding(code="result_locked", severity="warning", message=message, hint=hint)]

    def save(self, result: Result) -> None:
        if self._write_json(RESULT, result.to_dict(), indent=1) or not (self.path and self.failure):
            return
        # Even a full disk has room for the verdict, in place of the earlier file. The journal has the rest.
        verdict = worst([result.verdict, "refused"])
        short = {"format": result.format, "verdict": verdict, "findings": [encode(self.failure)]}
        with contextlib.suppress(OSError):
            (self.path / RESULT).write_text(json.dumps(short), encoding="utf-8")

    def save_checkpoint(self, result: Result) -> None:
        """Store the run with its last case unjudged, so that a reader need only replay the later events."""
        if self.path is not None:
            self.sync()
            offset = self._files[EVENTS].tell()
            self._write_json(CHECKPOINT, {"events_offset": offset, "result": result.to_dict()})

    def close(self, *, keep_checkpoint: bool) -> None:
        self._stack.close()
        if self.path is not None:
            for name in [LOCK] if keep_checkpoint else [LOCK, CHECKPOINT]:
                with contextlib.suppress(OSError):
                    (self.path / name).unlink()

    def _failed(self, name: str, error: OSError) -> None:
        self.failure = self.failure or Finding(
            code="write_failed",
            message=f"cannot write {name} in {self.path}: {error.strerror}",
            hint="The run ended there. What was written before is still readable.",
        )


def amend(result: Result, error: FindingsError) -> None:
    """Add what went wrong after a run had ended, so that its stored verdict is still its exit status."""
    findings = with_effects(error.findings, error.verdict)
    result._add(findings, error.verdict)
    if result.folder:
        folder = RunFolder(Secrets())  # A finished run's result is masked already.
        with contextlib.suppress(RefusedError):
            folder.reopen(Path(result.folder))
        folder.add_event(Noted(findings=findings, verdict=error.verdict))
        folder.save(result)
        folder.close(keep_checkpoint=True)


def _claim(out: Path) -> Path:
    check_new_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    (out / EVENTS).touch(exist_ok=False)  # Of two runs that race for the folder, one fails here.
    return out


def _claim_default(name: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", name)[:60] + time.strftime("-%Y%m%d-%H%M%S")
    Path(DEFAULT_PARENT).mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        path = Path(DEFAULT_PARENT, stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            break
    return path
