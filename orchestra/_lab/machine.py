"""What a client can ask of a machine. These functions run in a Dask worker, whoever started it.

A client repeats a call whose answer was lost, so each is safe to make twice.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import json
import platform
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import filelock

from orchestra._base.cache import cache_dir
from orchestra._base.codec import decode, encode
from orchestra._base.findings import refusal
from orchestra._lab import messages
from orchestra._lab.file_cache import FileCache, sweep
from orchestra._lab.messages import PIECE_BYTES, FilePiece, News, Offer, OwnPaths, PackedJob, Stage, inside
from orchestra._lab.turns import Turn, start_runner
from orchestra._store.folder import EVENTS

T = TypeVar("T")

WAIT_S = 1.0
"""The longest that a call waits for something to tell."""

_LAST_OUTPUT_CHARACTERS = 1500
_MOST_STOP_S = 4.0


class Home:
    """What this process knows and keeps, under the cache folder."""

    def __init__(self) -> None:
        self.folder = cache_dir() / "lab"
        self.files, self.jobs = self.folder / "files", self.folder / "jobs"
        self.own = OwnPaths()
        self.file_cache = FileCache(self.files)
        self.turns: dict[str, Turn] = {}
        self.released: deque[str] = deque(maxlen=1000)
        """Dask may start a turn just after its client has given it up."""
        self._offer: Future[Offer] = Future()
        self._surveying = threading.Lock()

    def lock(self) -> filelock.BaseFileLock:
        """Workers on one computer share it. The computers of a cluster may share the folder, but not it."""
        name = hashlib.sha256(platform.node().encode()).hexdigest()[:16]
        return filelock.FileLock(self.folder / f"{name}.lock")

    def offer(self, most_s: float) -> Offer | None:
        """Give None while the providers are still being tried, which happens once."""
        if self._surveying.acquire(blocking=False):
            threading.Thread(target=self._survey, daemon=True).start()
        with contextlib.suppress(TimeoutError):
            return self._offer.result(most_s)
        return None

    def _survey(self) -> None:
        try:
            self.jobs.mkdir(parents=True, exist_ok=True)
            with self.lock(), tempfile.TemporaryDirectory(dir=self.jobs, ignore_cleanup_errors=True) as name:
                sweep(self.files)
                sweep(self.jobs)
                self._offer.set_result(self._look_around(Path(name)))
        except OSError as error:
            hint = "Set ORCHESTRA_CACHE_DIR to a folder that you can write to."
            message = f"cannot use {self.folder}: {error}"
            self._offer.set_exception(refusal("cache_unwritable", message, hint=hint))
        except Exception as error:
            self._offer.set_exception(error)

    def _look_around(self, folder: Path) -> Offer:
        _write(folder / messages.OWN_PATHS, self.own)
        with start_runner(folder, "survey", self.files) as process:
            process.wait()
        if not (found := _read(folder / messages.OUTCOME)):
            raise refusal("survey_failed", _output(folder) or "the providers could not be tried")
        return decode(Offer, json.loads(found))

    def turn_of(self, job: str) -> Turn | None:
        found = next((turn for turn in reversed([*self.turns.values()]) if turn.job == job), None)
        if found:
            found.heard()
        return found

    def stop_work(self) -> None:
        for turn in [*self.turns.values()]:
            turn.stop()
            turn.wait_while("running", _MOST_STOP_S)


home = functools.cache(Home)


@dataclass(frozen=True)
class Raised:
    """Sets what a function raised here apart from what went wrong on the way."""

    error: Exception


async def answer(function: Callable[..., T], *arguments: Any) -> T | Raised:
    """Keep Dask's event loop free. Every call but `take_turn` comes through here."""
    home()  # Here no two threads can race to make it.
    try:
        return await asyncio.to_thread(function, *arguments)
    except Exception as error:
        return Raised(error)


def version() -> str:
    """Every release must keep this, and `answer`, so that a client can name a version that cannot serve."""
    return metadata.version("orchestra-ort")


def offer() -> Offer | None:
    return home().offer(WAIT_S)


def doing() -> str:
    """Say what the machine is busy with, or nothing."""
    for turn in [*home().turns.values()]:
        if turn.stage == "running":
            phase, done = _progress(home().jobs / turn.job)
            return ": ".join(filter(None, [turn.title, phase])) + ("" if done is None else f", {done:.0%}")
        if turn.stage != "waiting":
            return "exchanging files"
    return ""


def take_turn(ticket: str, patience_s: float) -> None:
    """Be the task in Dask's queue. It holds the worker's thread for as long as the turn lasts."""
    here, turn = home(), Turn(patience_s)
    if here.turns.setdefault(ticket, turn) is turn:
        try:
            if ticket not in here.released:
                turn.serve(here.lock())
        finally:
            del here.turns[ticket]


def stage(ticket: str) -> Stage:
    if (turn := home().turns.get(ticket)) is None:
        return "absent"
    turn.heard()
    return turn.wait_while("waiting", WAIT_S)


def lacks(digests: list[str]) -> list[str]:
    return home().file_cache.lacks(digests)


def put(ticket: str, pieces: list[FilePiece]) -> bool:
    """Say whether the turn is still the client's."""
    if stage(ticket) != "ready":
        return False
    for piece in pieces:
        home().file_cache.add(piece)
    return True


def start(ticket: str, job: str, new: PackedJob | None) -> bool:
    """Start a new job, or carry on with a soak. Say whether the turn is still the client's."""
    here, folder = home(), _folder(job)
    if (now := stage(ticket)) == "ready":
        if new:
            folder.mkdir(parents=True, exist_ok=True)
            _write(folder / messages.JOB, new)
        packed = new or decode(PackedJob, json.loads((folder / messages.JOB).read_bytes()))
        _write(folder / messages.OWN_PATHS, here.own)
        (folder / messages.OUTCOME).unlink(missing_ok=True)
        action = "start" if new else "resume"
        here.turns[ticket].start(folder, action, here.files, packed.title, lasting=packed.job.lasting)
    return now != "absent"


def has(job: str) -> bool:
    return (_folder(job) / messages.JOB).exists()


def is_running(job: str) -> bool:
    return (turn := home().turn_of(job)) is not None and turn.stage == "running"


def news(job: str, offset: int, stop: bool) -> News:
    folder, turn = _folder(job), home().turn_of(job)
    if turn and stop:
        turn.stop()
    journal = folder / messages.RUN / EVENTS
    behind = journal.exists() and journal.stat().st_size - offset > PIECE_BYTES
    # Asked before the journal is read, so that no line can follow those of a job that is over.
    running = bool(turn and turn.wait_while("running", 0 if behind else WAIT_S) == "running")
    lines = b""
    with contextlib.suppress(FileNotFoundError), journal.open("rb") as file:
        file.seek(offset)
        lines = file.read(PIECE_BYTES) + file.readline()
        running = running or bool(file.read(1))
    lines = lines[: lines.rfind(b"\n") + 1]
    if running:
        phase, done = _progress(folder)
        return News(running=True, lines=lines, phase=phase, done=done)
    return News(running=False, lines=lines, outcome=_read(folder / messages.OUTCOME), output=_output(folder))


def made(job: str) -> dict[str, int]:
    """Give the size of each file in the job's run folder."""
    folder = _folder(job) / messages.RUN
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def read(job: str, name: str, offset: int) -> bytes:
    home().turn_of(job)
    with inside(_folder(job) / messages.RUN, name).open("rb") as file:
        file.seek(offset)
        return file.read(PIECE_BYTES)


def release(ticket: str) -> None:
    home().released.append(ticket)
    if turn := home().turns.get(ticket):
        turn.release()


def forget(job: str) -> None:
    """Delete a job whose results the client has."""
    shutil.rmtree(_folder(job), ignore_errors=True)
    let_go(job)


def let_go(job: str) -> None:
    if (turn := home().turn_of(job)) and turn.stage != "running":
        turn.release()


def _folder(job: str) -> Path:
    return inside(home().jobs, job)


def _write(file: Path, value: object) -> None:
    file.write_text(json.dumps(encode(value)), encoding="utf-8")


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def _output(folder: Path) -> str:
    return _read(folder / messages.OUTPUT).decode(errors="replace")[-_LAST_OUTPUT_CHARACTERS:].strip()


def _progress(folder: Path) -> tuple[str, float | None]:
    with contextlib.suppress(OSError, ValueError):  # It may be half written.
        phase, done = json.loads(_read(folder / messages.PROGRESS))
        return phase, done
    return "", None
