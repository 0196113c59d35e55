"""Sessions in company, against each by itself."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

from orchestra._commands.command import Job
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._config.schema import SessionConfig
from orchestra._engine.run import Run
from orchestra._engine.settings import at_found_rate
from orchestra._judge.ranking import interference
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

_ALLOWANCES = ("errors", "error_rate", "dropped", "drop_rate")
_LEAST_OVERLAP = 0.8
_NOTABLE_TIME_ALONE_S = 1.0


async def run_each_alone(run: Run, job: Job, run_case: Callable[[Config, str], Awaitable[None]]) -> None:
    """Run each session of the job's finished case by itself, and record what company cost it."""
    [config], [case_id] = job.configs, job.case_ids
    prefix = f"{case_id}: " if job.values or job.machine else ""
    for name, session in run.judged(case_id).sessions.items():
        if not session.latency_s or run.stopping:
            continue
        baseline = _baseline(at_found_rate(config.sessions[name], session))
        alone_id = f"{prefix}{name} alone"
        await run_case(replace(config, sessions={name: baseline}), alone_id)
        alone = run.judged(alone_id)
        if alone.verdict in ("pass", "inconclusive"):
            with run.editing(session, case_id, name) as result:
                result.interference = interference(session, alone.sessions[name], alone_id)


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


def short_company(case: CaseResult, *, compared: bool) -> Iterator[Finding]:
    least_s = 0.0 if compared else _NOTABLE_TIME_ALONE_S
    shortest = min((session.duration_s for session in case.sessions.values()), default=0.0)
    for name, session in case.sessions.items():
        if shortest < min(_LEAST_OVERLAP * session.duration_s, session.duration_s - least_s):
            yield Finding(
                code="short_company",
                severity="warning",
                key=f"sessions.{name}",
                message=f"another session finished after {shortest / session.duration_s:.0%} of this one's "
                "time, so its figures understate the slowdown in company",
                hint="Use run.duration in place of run.requests.",
            )
