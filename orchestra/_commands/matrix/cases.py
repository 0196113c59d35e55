"""The cases that a config makes."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra._base.findings import CrashedError, RefusedError
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._config.matrix import Matrix, case_id
from orchestra._engine.chooser import describe
from orchestra._engine.run import Run
from orchestra._engine.settings import Storage
from orchestra._judge.ranking import checked_only_against_themselves
from orchestra.plugin import Finding


@dataclass(frozen=True)
class Variant:
    """The config of one case, with no matrix."""

    config: Config
    id: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Its value for each key of the matrix."""
    alone: bool = False


async def each_case(run: Run, config: Config, run_case: Callable[[Variant], Awaitable[None]]) -> None:
    if config.matrix is None:
        await run_case(Variant(config, config._part.id, config._part.values))
        return
    await _describe_providers(run, config.matrix)
    storage = Storage(run.described, config.base_dir)
    stored = storage.config(config).matrix  # Its values hold no secret, so they can name the cases.
    assert stored is not None
    for secret in storage.secrets:
        run.secrets.add(secret)
    total, started = len(stored.cases), 0
    try:
        for started, case in enumerate(config.matrix.cases, 1):
            values = stored.settings(case)
            run.observer.phase(f"case {started} of {total}: {case_id(values)}")
            await run_case(
                Variant(replace(config, sessions=case.sessions, matrix=None), case_id(values), values)
            )
            if run.stopping:
                break
    finally:
        run.note(checked_only_against_themselves([case.result for case in run.state.cases.values()]))
        if started < total:
            message = f"{total - started} of the {total} cases did not run"
            run.note([Finding(code="cases_left", severity="warning", message=message)])


async def _describe_providers(run: Run, matrix: Matrix) -> None:
    """Learn every provider's secret options, since the config is stored before the last case runs."""
    sessions = (session for case in matrix.cases for session in case.sessions.values())
    for provider in dict.fromkeys(each.provider for session in sessions for each in candidates(session)):
        with contextlib.suppress(RefusedError, CrashedError):  # Its own cases report it.
            await describe(run, provider)
