"""Which cases a config makes, and what is concluded from several of them."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from orchestra._base.findings import CrashedError, RefusedError
from orchestra._commands.matrix.winner import choose_winner
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._config.matrix import case_id
from orchestra._config.schema import SessionConfig
from orchestra._engine.settings import Storage, at_found_rate
from orchestra._judge.ranking import interference
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

if TYPE_CHECKING:
    from orchestra._commands.run import Run

_ALLOWANCES = ("errors", "error_rate", "dropped", "drop_rate")
_LEAST_OVERLAP = 0.8
_NOTABLE_TIME_ALONE_S = 1.0


async def run_cases(run: Run) -> None:
    config = run.config
    if config.matrix is None:
        await _case(run, config, {})
        return
    await _describe_providers(run)
    storage = Storage(run.chooser.described, config.base_dir)
    stored = storage.config(config).matrix  # Its values hold no secret, so they can name the cases.
    assert stored is not None
    for secret in storage.secrets:
        run.context.secrets.add(secret)
    total, started = len(stored.cases), 0
    try:
        for started, case in enumerate(config.matrix.cases, 1):
            settings = stored.settings(case)
            run.context.observer.phase(f"case {started} of {total}: {case_id(settings)}")
            await _case(run, replace(config, sessions=case.sessions, matrix=None), settings)
            if run.context.stopping:
                break
    finally:
        if started < total:
            message = f"{total - started} of the {total} cases did not run"
            run.result._note([Finding(code="cases_left", severity="warning", message=message)])
        if run.request.command == "run":
            choose_winner(run.context, config, run.chooser.described, run.result, run.recipes)


async def _describe_providers(run: Run) -> None:
    """Only its plugin knows that an option is secret, and the config is stored before the last case runs."""
    assert run.config.matrix is not None
    sessions = (session for case in run.config.matrix.cases for session in case.sessions.values())
    for provider in dict.fromkeys(each.provider for session in sessions for each in candidates(session)):
        with contextlib.suppress(RefusedError, CrashedError):  # Its own cases report it.
            await run.chooser.describe(provider)


async def _case(run: Run, config: Config, settings: dict[str, Any]) -> None:
    name, compared = case_id(settings), config.run.interference and run.request.command == "run"
    together = await run.case(config, name or "together" * compared, settings=settings)
    if together.verdict in ("refused", "crashed"):
        return
    _warn_of_short_company(together, 0.0 if compared else _NOTABLE_TIME_ALONE_S)
    for key, session in together.sessions.items() if compared else ():
        if session.latency_s and not run.context.stopping:
            baseline = _baseline(at_found_rate(config.sessions[key], session))
            alone_id = f"{name}: " * bool(name) + f"{key} alone"
            alone = await run.case(
                replace(config, sessions={key: baseline}), alone_id, settings=settings, alone=True
            )
            if alone.verdict in ("pass", "inconclusive"):
                session.interference = interference(session, alone.sessions[key], alone.id)


def _baseline(session: SessionConfig) -> SessionConfig:
    """Thresholds are for the session in company, as is a check against another session."""
    changes: dict[str, Any] = {
        "require": [text for text in session.require if parse_threshold(text).metric in _ALLOWANCES],
        "profile": False,
    }
    if any(each.checks.against for each in candidates(session)):
        changes["verify"] = False
    stand_ins = [{key: entry[key] for key in entry.keys() - changes.keys()} for entry in session.if_missing]
    return session.model_copy(update=changes | {"if_missing": stand_ins})


def _warn_of_short_company(case: CaseResult, least_s: float) -> None:
    shortest = min((session.duration_s for session in case.sessions.values()), default=0.0)
    for name, session in case.sessions.items():
        if shortest < min(_LEAST_OVERLAP * session.duration_s, session.duration_s - least_s):
            finding = Finding(
                code="short_company",
                severity="warning",
                key=f"sessions.{name}",
                message=f"another session finished after {shortest / session.duration_s:.0%} of this one's "
                "time, so its figures understate the slowdown in company",
                hint="Use run.duration in place of run.requests.",
            )
            case._note([finding])
