"""Keys that are each valid, but that together would be ignored or mean nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import permutations

from pydantic import ValidationError

from orchestra._config.candidates import candidates
from orchestra._config.problems import Problem
from orchestra._config.runtime_keys import PROCESS_WIDE
from orchestra._config.schema import RunConfig, SessionConfig, SoakConfig
from orchestra._config.tables import is_suite
from orchestra._config.verification import original_model
from orchestra._judge.thresholds import Threshold, parse_threshold
from orchestra._protocol.conformance import OPERATORS_SUITE
from orchestra._result.steps import STEP_TIMINGS

_SHORTEST_INTERVAL_S = 0.05


def combination_problems(
    run: RunConfig, sessions: Mapping[str, SessionConfig], soak: SoakConfig | None
) -> Iterator[Problem]:
    searching = [name for name, session in sessions.items() if session.rate == "search"]
    for name in searching[1:]:
        hint = "Give the others a fixed rate."
        yield _conflict(
            ("sessions", name, "rate"), "only one session at a time can search for its rate", hint
        )
    for name, session in sessions.items():
        yield from (problem.under("sessions", name) for problem in _session_problems(session, soak))
        other = sessions.get(session.checks.against or "", session)
        for key in ("generate", "stream"):
            if bool(getattr(session, key)) != bool(getattr(other, key)):
                message, hint = (
                    f"only one of the two sessions has {key}",
                    "Give it to both, as in [defaults].",
                )
                yield _conflict(("sessions", name, "verify", "against"), message, hint)
    models = [session.model for session in sessions.values()]
    if run.tests and models != [OPERATORS_SUITE]:
        yield Problem(("run", "tests"), f"takes effect only with {OPERATORS_SUITE}", code="usage")
    if run.only and not (len(models) == 1 and is_suite(models[0])):
        yield Problem(
            ("run", "only"), "takes effect only with a folder or a built-in suite of tests", code="usage"
        )
    if run.isolation != "process":
        yield from _disagreements(sessions)
    if run.interference and len(sessions) < 2:
        yield _conflict(("run", "interference"), "needs at least two sessions", "Add one, or remove this.")
    if soak is None:
        return
    if run.interference:
        yield _conflict(("run", "interference"), "cannot be used in a soak", "Measure it in a separate run.")
    if run.duration == "auto":
        yield _conflict(("run", "duration"), "a soak needs a duration", 'Set one, such as duration = "8h".')
    if soak.interval != "auto" and soak.interval < _SHORTEST_INTERVAL_S:
        yield _conflict(("soak", "interval"), "must be at least 50 ms", "")
    if soak.allowance and (soak.allowance.per == "cycle") != (soak.recreate_every is not None):
        message = "growth is judged for each cycle with recreate_every, and by request or hour without it"
        yield _conflict(("soak", "max_growth"), message, 'Write "4KB/cycle" with it, or "10MB/h" without.')


def _disagreements(sessions: Mapping[str, SessionConfig]) -> Iterator[Problem]:
    """Find the entries that hold for a whole process, and that differ between the sessions in one."""
    for key, default in PROCESS_WIDE.items():
        values = {name: _possible_values(session, key, default) for name, session in sessions.items()}
        for name, other in permutations(sessions, 2):
            shared = sessions[name].python == sessions[other].python
            if shared and values[name] != {default} and len(values[name] | values[other]) > 1:
                message = f'holds for the whole process, and the session "{other}" has another value'
                hint = 'Give both the same, as in [defaults], or set run.isolation = "process".'
                path = ("sessions", name, "session_config", key)
                yield Problem(path, message, hint, "environment_conflict")
                break


def _possible_values(session: SessionConfig, key: str, default: str) -> set[str]:
    """Give an entry's value in the session and in each of its stand-ins."""
    try:
        possible = candidates(session)
    except ValidationError:  # The stand-in's own fault is reported.
        possible = [session]
    return {str(each.session_config.get(key, default)) for each in possible}


def _session_problems(session: SessionConfig, soak: SoakConfig | None) -> Iterator[Problem]:
    thresholds = [parse_threshold(text) for text in session.require]
    for key in ("arrivals", "max_wait"):
        if session.rate is None and getattr(session, key) is not None:
            yield _conflict((key,), "has no effect without rate", "Set rate, or remove this.")
    if soak is None and any(threshold.metric == "drift" for threshold in thresholds):
        yield _conflict(("require",), "drift is measured only in a soak", "Add a [soak] table.")
    yield from _accuracy_problems(session, [each for each in thresholds if each.of_accuracy], soak)
    for threshold in thresholds:
        table = "generate" if threshold.metric == "token_rate" else STEP_TIMINGS.get(threshold.timing)
        if table and not getattr(session, table):
            yield _conflict(
                ("require",), f"{threshold.metric} is measured only with {table}", f"Set {table} = true."
            )
    if session.rate != "search":
        return
    if soak is not None:
        yield _conflict(
            ("rate",), "a soak cannot search for its rate", "Search first, then soak at that rate."
        )
    if not any(t.percentile is not None or t.metric in ("mean", "max") for t in thresholds):
        yield _conflict(("rate",), "the search needs a limit on latency", 'Add require = ["p99 < 100ms"].')


def _accuracy_problems(
    session: SessionConfig, thresholds: list[Threshold], soak: SoakConfig | None
) -> Iterator[Problem]:
    for threshold in thresholds:
        if threshold.operator in ("==", "!="):
            yield _conflict(("require",), f"no samples could prove {threshold.text}", "Use < or >.")
    if soak and thresholds:
        yield _conflict(("require",), "a soak does not measure accuracy", "Use `orchestra verify` for that.")
    if soak and original_model(session.checks.against):
        message = "a soak does not compare a model with its original"
        yield _conflict(("verify", "against"), message, "Use `orchestra verify` for that.")


def _conflict(path: tuple[str, ...], message: str, hint: str) -> Problem:
    return Problem(path, message, hint, "conflict")
