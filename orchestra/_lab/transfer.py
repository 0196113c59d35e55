"""Files to a machine and back, a piece at a time."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from orchestra._base.findings import StoppedError, refusal
from orchestra._base.units import format_size
from orchestra._commands.matrix.winner import BEST_CONFIG, BEST_PYTHON
from orchestra._engine.run import Run
from orchestra._lab import machine as remote
from orchestra._lab.connection import LostError, Machine
from orchestra._lab.merging import Merger
from orchestra._lab.messages import PIECE_BYTES, FilePiece, inside
from orchestra._store.folder import CHECKPOINT, EVENTS, LOCK, POSTINGS, RESULT

_LOG = "log.jsonl"
_MOST_PIECES = 500
_THE_CLIENTS_OWN = {
    *(CHECKPOINT, EVENTS, LOCK, RESULT, POSTINGS, _LOG, BEST_CONFIG, BEST_PYTHON),
    *("config.toml", "config-a.toml", "config-b.toml"),
}


async def send(run: Run, machine: Machine, ticket: str, files: Mapping[str, Path]) -> None:
    """Send those of `files`, which are by hash, that the machine lacks."""
    if not (missing := await machine.call(remote.lacks, list(files))):
        return
    try:
        size = sum(files[digest].stat().st_size for digest in missing)
        run.observer.phase(f"{machine.name}: sending {format_size(size)}")
        run.log.write("info", "sending files", machine=machine.name, files=len(missing), bytes=size)
        for pieces in _calls({digest: files[digest] for digest in missing}):
            if run.stopping:
                raise StoppedError
            if not await machine.call(remote.put, ticket, pieces):
                raise restarted(machine)
    except OSError as error:
        raise refusal("file_unreadable", f"cannot read {error.filename}: {error.strerror}") from None
    if changed := await machine.call(remote.lacks, missing):
        raise refusal(
            "file_changed", f"{files[changed[0]]} changed while it was being sent to {machine.name}"
        )


def restarted(machine: Machine) -> LostError:
    return LostError(f"the machine {machine.name} was restarted")


def _calls(files: Mapping[str, Path]) -> Iterator[list[FilePiece]]:
    """Give the pieces for each call to the machine. Small files share one."""
    pieces, room = [], PIECE_BYTES
    for digest, path in files.items():
        with path.open("rb") as file:
            last = False
            while not last:
                offset, data = file.tell(), file.read(room)
                last = len(data) < room
                pieces.append(FilePiece(digest, offset, data, last))
                room -= len(data)
                if not room or len(pieces) >= _MOST_PIECES:
                    yield pieces
                    pieces, room = [], PIECE_BYTES
    if pieces:
        yield pieces


async def collect(machine: Machine, merger: Merger) -> None:
    """Bring back the job's log, and its evidence and profiles, whose names no other job has."""
    run, sent = merger.run, merger.sent
    if (folder := run.folder.path) is None:
        return
    sizes = await machine.call(remote.made, sent.job)

    async def fetch(name: str, write: Callable[[bytes], object], offset: int = 0) -> None:
        while offset < sizes.get(name, 0) and (
            data := await machine.call(remote.read, sent.job, name, offset)
        ):
            write(data)
            offset += len(data)

    log = bytearray()  # A log has a limit on its size.
    await fetch(_LOG, log.extend, sent.log_bytes)
    sent.log_bytes += len(log)
    for line in log.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # A line may be torn.
            run.folder.append(_LOG, merger.respelt(json.loads(line)) | {"machine": machine.name})
    for name in sizes:
        path = inside(folder, name)
        if path.relative_to(folder).parts[0].lower().rstrip(". ") not in _THE_CLIENTS_OWN and name[0] != ".":
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                await fetch(name, file.write)
