"""A job as one of the ordinary commands, in the runner's process."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from orchestra._base.codec import decode, encode
from orchestra._base.findings import FindingsError, RefusedError
from orchestra._commands.request import Request
from orchestra._config.loading import Config, from_dict
from orchestra._config.schema import RunConfig
from orchestra._config.tables import provider_name
from orchestra._engine.observer import Observer
from orchestra._engine.run import Run
from orchestra._engine.signals import Interrupt, run_blocking
from orchestra._engine.tasks import together
from orchestra._lab import messages
from orchestra._lab.file_cache import FileCache
from orchestra._lab.messages import Job, Offer, OwnPaths, Side
from orchestra._providers.discovery import installed_names
from orchestra._result.providers import ProviderStatus
from orchestra._result.run import Result
from orchestra._stats.ledger import Ledger
from orchestra.plugin import Finding

_PROGRESS_GAP_S = 1.0


def carry_out(action: str, folder: Path, files: Path, lifeline: int) -> None:
    own = decode(OwnPaths, json.loads((folder / messages.OWN_PATHS).read_bytes()))

    async def work(interrupt: Interrupt) -> object:
        def watch() -> None:
            os.read(lifeline, 1)
            interrupt.signal = interrupt.signal or "the lab"

        threading.Thread(target=watch, daemon=True).start()
        if action == "survey":
            return await _survey(own, folder, interrupt)
        job = decode(Job, json.loads((folder / messages.JOB).read_bytes()))
        try:
            if action == "start":
                FileCache(files).lay_out(job.files, folder)
            result = await _command(job, own, folder, interrupt, resume=action == "resume")
        except FindingsError as error:
            return Result(verdict=error.verdict, findings=list(error.findings))
        return None if result.folder else result

    if outcome := run_blocking(work):
        (folder / messages.OUTCOME).write_text(json.dumps(encode(outcome)), encoding="utf-8")


class _Progress(Observer):
    def __init__(self, file: Path) -> None:
        self._file = file
        self._phase = ""
        self._done: float | None = None
        self._written_at = 0.0

    def phase(self, text: str) -> None:
        self._phase = text
        self._write()

    def progress(self, done: float, ledger: Ledger | None = None) -> None:
        self._done = done
        if time.monotonic() - self._written_at > _PROGRESS_GAP_S:
            self._write()

    def _write(self) -> None:
        self._written_at = time.monotonic()
        with contextlib.suppress(OSError):
            self._file.write_text(json.dumps([self._phase, self._done]), encoding="utf-8")


async def _command(job: Job, own: OwnPaths, folder: Path, interrupt: Interrupt, *, resume: bool) -> Result:
    out, progress = folder / messages.RUN, _Progress(folder / messages.PROGRESS)
    if job.command == "compare":
        from orchestra._commands.compare import rounds, sides

        a, b = (sides.Stored(s.source, s.stored) if s.stored else _config(s, own, folder) for s in job.sides)
        asked = rounds.Request(**job.options, out=out, strict=job.strict)
        return await rounds.compare(a, b, asked, progress, interrupt)
    config = replace(_config(job.sides[0], own, folder), _part=job.part)
    request = Request(config, progress, interrupt, job.strict)
    if job.command == "run":
        from orchestra._commands.run import execute

        return await execute(request, out=out, resume=resume)
    if job.command == "verify":
        from orchestra._commands.verify import verify

        return await verify(request, out=out, **job.options)
    from orchestra._commands.conformance.files import Known
    from orchestra._commands.conformance.tree import execute_suite

    return await execute_suite(request, Known(), out=out)


def _config(side: Side, own: OwnPaths, folder: Path) -> Config:
    assert side.tables is not None
    notes = [
        note for name, keys in side.tables["sessions"].items() for note in _use_own_paths(name, keys, own)
    ]
    config = from_dict(side.tables, folder, side.source, "job")
    return replace(config, warnings=(*side.warnings, *notes))


def _use_own_paths(name: str, session: dict[str, Any], own: OwnPaths) -> Iterator[Finding]:
    """Put in the machine's `python` and `library`, unless the config names one that is here."""
    written = dict(session)
    for table in (session, *session.get("if_missing", ())):
        provider = provider_name(table.get("provider", session["provider"]))
        for key, paths in (("python", own.python), ("library", own.library)):
            inherits = key == "python" or provider == session["provider"]
            asked = table.get(key, written.get(key) if inherits else None)
            if provider in paths and not (asked and (os.path.lexists(asked) or shutil.which(asked))):
                table[key] = paths[provider]
                if asked:
                    message = f"{asked} is not on the machine, so its own was used: {paths[provider]}"
                    yield Finding(
                        code="own_path", severity="warning", key=f"sessions.{name}.{key}", message=message
                    )
        if session.get("python") != written.get("python"):  # A stand-in must not inherit another provider's.
            table.setdefault("python", sys.executable)


async def _survey(own: OwnPaths, folder: Path, interrupt: Interrupt) -> Offer:
    from orchestra._commands.providers import look

    statuses = [ProviderStatus(name=name) for name in installed_names()]

    async def body(run: Run) -> None:
        await together(
            partial(look, run, s, own.python.get(s.name), own.library.get(s.name)) for s in statuses
        )

    run = Run(Result(command="providers"), RunConfig(), interrupt=interrupt)
    if (result := await run.conduct(body)).verdict != "pass":
        sys.exit(str(RefusedError(*result.findings)))
    return Offer(
        host=result.host, providers=statuses, described=run.described, own=own, jobs_folder=str(folder.parent)
    )
