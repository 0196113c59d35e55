"""The run folder: `config.toml`, `events.jsonl`, `log.jsonl` and `result.json`."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import time
from pathlib import Path
from typing import Any, BinaryIO

from orchestra._records.codec import decode, encode
from orchestra._records.findings import refusal
from orchestra._records.result import FORMAT, Result
from orchestra._records.secrets import Secrets
from orchestra.plugin import Finding

_DEFAULT_PARENT = "orchestra-runs"


class RunFolder:
    """Holds what it is given until `create`, so that a refused run leaves nothing behind.

    A write that fails sets `failure` instead of raising, since writes happen in the middle of other work.
    """

    def __init__(self, secrets: Secrets) -> None:
        self.path: Path | None = None
        self.failure: Finding | None = None
        self._secrets = secrets
        self._held: list[tuple[str, dict[str, Any]]] = []
        self._files: dict[str, BinaryIO] = {}

    def create(self, out: Path | None, name: str) -> None:
        try:
            self.path = (_claim(out) if out else _claim_default(name)).absolute()
        except OSError as error:
            raise refusal(
                "out_unwritable",
                f"cannot make the run folder {error.filename}: {error.strerror}",
                hint="Name another with --out.",
            ) from None
        held, self._held = self._held, []
        for file_name, record in held:
            self.append(file_name, record)

    def event(self, event: str, **fields: Any) -> None:
        self.append("events.jsonl", {"event": event, "time": round(time.time(), 3), **encode(fields)})

    def append(self, name: str, record: dict[str, Any]) -> None:
        if self.path is None:
            self._held.append((name, record))
            return
        line = json.dumps(self._secrets.mask(record), separators=(",", ":")) + "\n"
        try:
            if name not in self._files:
                self._files[name] = (self.path / name).open("ab", buffering=0)
            self._files[name].write(line.encode())
        except OSError as error:
            self._failed(name, error)

    def write(self, name: str, text: str) -> None:
        """Replace a file atomically, so that a reader or a power cut never sees half of it."""
        if self.path is None:
            return
        partial = self.path / f".{name}.partial"
        try:
            with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path / name)
        except OSError as error:
            self._failed(name, error)
            with contextlib.suppress(OSError):
                partial.unlink()

    def save(self, result: Result) -> None:
        self.write("result.json", json.dumps(self._secrets.mask(result.to_dict()), indent=1) + "\n")

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _failed(self, name: str, error: OSError) -> None:
        self.failure = self.failure or Finding(
            code="write_failed",
            message=f"cannot write {name} in {self.path}: {error.strerror}",
            hint="The run ended there. What was written before is still readable.",
        )


def check_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise refusal(
            "out_exists",
            f"{out} already exists, and a run never overwrites anything",
            hint="Give --out a new or empty folder.",
        )


def _claim(out: Path) -> Path:
    check_unused(out)
    out.mkdir(parents=True, exist_ok=True)
    (out / "events.jsonl").touch(exist_ok=False)  # Of two runs that race for the folder, one fails here.
    return out


def _claim_default(name: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", name)[:60] + time.strftime("-%Y%m%d-%H%M%S")
    Path(_DEFAULT_PARENT).mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        path = Path(_DEFAULT_PARENT, stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            break
    return path


def read_result(path: Path) -> Result:
    file = path / "result.json" if path.is_dir() else path
    try:
        document = json.loads(file.read_bytes())
        if document["format"] > FORMAT:
            raise refusal(
                "newer_format",
                f"{file} is in format {document['format']}, and this Orchestra reads up to {FORMAT}",
                hint="Upgrade Orchestra.",
            )
        return decode(Result, document)
    except OSError as error:
        raise refusal("no_result", f"cannot read {file}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise refusal("bad_result", f"{file} is not a result that Orchestra wrote") from None
