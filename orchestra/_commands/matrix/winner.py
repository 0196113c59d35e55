"""Ranking a matrix, and writing its best case as a config and as Python."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from orchestra._commands.command import Job
from orchestra._commands.matrix.snippet import ValueSource, as_python
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._engine.settings import Storage, at_found_rate
from orchestra._judge.ranking import rank
from orchestra._protocol.events import Ranked
from orchestra._protocol.worker import ReadRecipe
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

BEST_CONFIG, BEST_PYTHON = "best.toml", "best.py"
_WORKLOAD_KEYS = ("dims", "inputs", "data", "rate")


def value_source(run: Run, config: Config, sessions: Sequence[Session]) -> ValueSource:
    storage = Storage(run.described, config.base_dir)
    # This names the secrets' variables as the winner's config will.
    storage.config(replace(config, sessions={session.name: session.config for session in sessions}))

    def source(key: str, value: str) -> str:
        if run.secrets.hidden_in(value):
            return f"os.environ[{storage.variable_holding(key, value)!r}]"
        return repr(value)

    return source


async def record_script(case: Case, folder: Path | None = None) -> None:
    """Record a loaded case as Python, since its workers are gone by the time that it wins."""
    source = value_source(case.run, case.config, case.sessions)
    originals = {session.config.checks.against for session in case.sessions}  # No application needs them.
    shipped = [session for session in case.sessions if session.name not in originals]
    recipes = [(session, await session.worker.call(ReadRecipe(session.job))) for session in shipped]
    with case.editing_case() as result:
        result.script = as_python(case.id, recipes, source, folder)


def choose_winners(run: Run, config: Config, jobs: Sequence[Job]) -> None:
    """Rank the cases of each set of like machines, and write the files of its best."""
    configs = {job.case_ids[0]: job.configs[0] for job in jobs}
    cases = [replace(run.judged(name)) for name in configs if name in run.state.cases]
    for among, members in _by_peers(cases).items():
        ranking = rank(members)
        if ranking.winners:
            run.note(_unequal_work(config))
            best = next(case for case in members if case.id == ranking.winners[0])
            suffix = re.sub(r"[^\w.-]+", "-", f"-{best.machine}") if among else ""
            as_measured = run.config_text(_as_measured(configs[best.id], best))
            ranking.config = _write(run, BEST_CONFIG, suffix, as_measured)
            ranking.python = _write(run, BEST_PYTHON, suffix, best.script)
        run.record(Ranked(ranking=ranking, ranks={case.id: case.rank for case in members}, among=among))


def _by_peers(cases: list[CaseResult]) -> dict[str, list[CaseResult]]:
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        if case.peers:  # It has none outside a lab, or if it was refused before it had a machine.
            groups.setdefault(", ".join(case.peers), []).append(case)
    return groups if len(groups) > 1 else {"": cases}


def _unequal_work(config: Config) -> Iterator[Finding]:
    for axis in config.matrix.axes if config.matrix else ():
        if len(axis.values) > 1 and any(path[0] in _WORKLOAD_KEYS for path in axis.paths):
            message = "changes the work that is asked for, and the ranking does not allow for that"
            key = f"matrix.{axis.key}"
            yield Finding(code="unequal_work", severity="warning", key=key, message=message)


def _as_measured(config: Config, case: CaseResult) -> Config:
    """Leave out the stand-ins, on which no ranked case ran, and fix any rate that was searched for."""
    sessions = {
        name: at_found_rate(candidates(session)[0], case.sessions[name])
        for name, session in config.sessions.items()
    }
    return replace(config, sessions=sessions)


def _write(run: Run, name: str, suffix: str, text: str | None) -> str | None:
    """Give the file's name, if it was written."""
    if not text:
        return None
    name = PurePath(name).stem + suffix + PurePath(name).suffix
    run.folder.write(name, text)
    return None if run.folder.failure else name
