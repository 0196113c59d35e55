"""What the runner's process does: one job of a command, or a survey of the machine's providers."""

from __future__ import annotations

import contextlib
import json
import os
import pkgutil
import shutil
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from orchestra._base.codec import decode, encode
from orchestra._base.findings import FindingsError, RefusedError, refusal
from orchestra._commands.command import Command, Request
from orchestra._config.loading import Config, from_dict
from orchestra._config.schema import RunConfig
from orchestra._config.tables import provider_name
from orchestra._engine.observer import Observer
from orchestra._engine.run import Run
from orchestra._engine.signals import Interrupt, run_blocking
from orchestra._engine.tasks import together
from orchestra._lab import messages
from orchestra._lab.file_cache import FileCache
from orchestra._lab.messages import Offer, OwnPaths, PackedConfig, PackedJob
from orchestra._providers.discovery import installed_names
from orchestra._result.providers import ProviderStatus
from orchestra._result.run import Result
from orchestra._stats.ledger import Ledger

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
        packed = decode(PackedJob, json.loads((folder / messages.JOB).read_bytes()))
        try:
            if action == "start":
                FileCache(files).lay_out(packed.files, folder)
            result = await _execute(packed, own, folder, interrupt, resume=action == "resume")
        except FindingsError as error:
            return Result(verdict=error.verdict, findings=list(error.findings))
        if result.folder:
            return None
        return Result(verdict="interrupted") if interrupt.signal else result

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


async def _execute(
    packed: PackedJob, own: OwnPaths, folder: Path, interrupt: Interrupt, *, resume: bool
) -> Result:
    """Run the job and nothing else: the client concludes, once it has every machine's cases."""
    command: Command = decode(pkgutil.resolve_name(packed.command), packed.options)
    configs = tuple(_config(each, own, folder) for each in packed.configs)
    out = folder / messages.RUN

    async def body(run: Run) -> None:
        if not resume:
            command.store(run, configs, out)
        await command.execute(run, replace(packed.job, configs=configs, resumed=out if resume else None))

    request = Request(configs, _Progress(folder / messages.PROGRESS), interrupt, packed.strict)
    return await command.begin(request).conduct(body, show_phases=command.SHOWS_PHASES)


def _config(packed: PackedConfig, own: OwnPaths, folder: Path) -> Config:
    for name, session in packed.tables["sessions"].items():
        _use_own_paths(name, session, own)
    return replace(from_dict(packed.tables, folder, packed.source, "job"), warnings=packed.warnings)


def _use_own_paths(name: str, session: dict[str, Any], own: OwnPaths) -> None:
    """Put in the machine's `python` and `library` where the config names none. Never replace one."""
    written = dict(session)
    for table in (session, *session.get("if_missing", ())):
        provider = provider_name(table.get("provider", session["provider"]))
        for key, paths in (("python", own.python), ("library", own.library)):
            if provider not in paths:
                continue
            asked = table.get(key)
            if asked is None and (key == "python" or provider == session["provider"]):
                asked = written.get(key)  # A stand-in inherits it.
            if not asked:
                table[key] = paths[provider]
            elif not (os.path.lexists(asked) or shutil.which(asked)):
                hint = f"Put it there, or remove {key} to use the machine's own: {paths[provider]}"
                raise refusal(
                    "own_path", f"{asked} is not on the machine", key=f"sessions.{name}.{key}", hint=hint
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
