"""Sessions in company, against each by itself."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

from orchestra._commands.matrix.cases import Variant
from orchestra._config.candidates import candidates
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


async def run_in_company_and_alone(
    run: Run, run_case: Callable[[Variant], Awaitable[None]], variant: Variant
) -> None:
    """Run a case and then, with `run.interference`, each of its sessions alone."""
    config, compared = variant.config, variant.config.run.interference
    case_id = variant.id or ("together" if compared else "")
    await run_case(replace(variant, id=case_id))
    together = run.judged(case_id)
    if together.verdict in ("refused", "crashed"):
        return
    run.note(_short_company(together, 0.0 if compared else _NOTABLE_TIME_ALONE_S), case=case_id)
    for name, session in together.sessions.items():
        if not (compared and session.latency_s) or run.stopping:
            continue
        baseline = _baseline(at_found_rate(config.sessions[name], session))
        alone_id = f"{variant.id}: {name} alone" if variant.id else f"{name} alone"
        await run_case(
            Variant(replace(config, sessions={name: baseline}), alone_id, variant.values, alone=True)
        )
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


def _short_company(case: CaseResult, least_s: float) -> Iterator[Finding]:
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
