"""What the default screen keeps of the notes: all that qualifies a figure, and no more."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from orchestra._base.units import format_size
from orchestra._report.content import phrases
from orchestra._report.content.accuracy import ruled_out
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.content.layers import layer_notes
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding

_INPUT_VALUES = re.compile(r"sessions\.[^.]+\.(inputs|stream\.state)\.(?!.*\.shape$)")
"""The keys of assumed values. An assumed size is never left out, since every time depends on it."""


def conditions(cases: Sequence[CaseResult]) -> list[str]:
    """Say what the figures are figures of. What holds for several sessions is said once."""
    owners: dict[str, list[str]] = {}
    for case in cases:
        for name, session in case.sessions.items():
            for note in _of_session(session):
                owners.setdefault(note, []).append(prefixed(case.id, name))
    everyone = sum(len(case.sessions) for case in cases)
    among = cases[0].id if len(cases) == 1 else ""  # The best of a matrix does not speak for the others.
    lines = [
        prefixed(among, note) if len(names) == everyone else prefixed(phrases.listed(names), note)
        for note, names in owners.items()
    ]
    for case in cases:
        if found := list(_of_case(case)):
            lines.append(prefixed(case.id, "; ".join(found)))
    return lines


def _of_session(session: SessionResult) -> Iterator[str]:
    verify = session.verify
    if session.simulated and session.latency_s:
        yield "times are the simulator's"
    yield from phrases.compile_notes(session)
    if session.errors:
        yield f"{phrases.counted(session.errors, 'request')} failed"
    if session.latency_s and (load := list(_load(session))):
        yield "; ".join(load)
    if verify.outputs:
        yield f"outputs {phrases.checked_how(verify)}"
        if session.requests and not verify.checked_in_window:
            yield "no timed answer was checked"
    yield from layer_notes(verify)
    yield from ruled_out(verify)


def _load(session: SessionResult) -> Iterator[str]:
    if session.concurrency > 1:
        yield f"up to {session.concurrency} requests at a time"
    if (pacing := session.pacing) and pacing.rate_per_s:
        yield f"{pacing.arrivals} arrivals at {phrases.rate(pacing.rate_per_s)}/s, so times include queueing"
    if session.copies_in_request or any(tensor.memory != "host" for tensor in session.tensors.values()):
        yield from phrases.transfer_notes(session)


def _of_case(case: CaseResult) -> Iterator[str]:
    if case.memory.peak_rss_bytes:
        yield f"peak memory {format_size(case.memory.peak_rss_bytes)}"
    if case.soak:
        elapsed, asked = phrases.duration(case.soak.elapsed_s), phrases.duration(case.soak.duration_s)
        yield f"soaked for {elapsed} of {asked}"
    if case.restarts:
        yield phrases.counted(case.restarts, "restart")


def background(result: Result) -> set[Finding]:
    """Give the notes that change no decision."""
    codes = {"model_revision"}
    if all(each.accuracy and each.accuracy.metrics for _, case, each in sessions(result) if not case.share):
        codes.add("data_used")  # The table of accuracy is headed with it.
    return {
        finding
        for finding in phrases.all_findings(result)
        if finding.code in codes or (finding.code == "assumed_input" and _INPUT_VALUES.match(finding.key))
    }


def left_out(result: Result) -> str:
    ran = [session for _, _, session in sessions(result)]
    kinds = {
        "assumed inputs": any(finding.code == "assumed_input" for finding in background(result)),
        "load times": any(session.load_s is not None for session in ran),
        "intervals": any(session.confidence for session in ran),
        "gauges": any(case.gauges for case in result.cases),
    }
    named = [kind for kind, present in kinds.items() if present]
    return f"More in --verbose and the report: {', '.join(named)}" if named else ""
