"""Phrases that every report format shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from orchestra._base.units import format_duration, format_size
from orchestra._judge.placement import format_share
from orchestra._result.outputs import FIRST_ANSWERS, VerifyResult
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult, place
from orchestra._stats.histogram import PERCENTILES, samples_needed
from orchestra.plugin import Finding

NONE = "-"
THIN = "*"
THIN_NOTE = f"{THIN} too few samples for this percentile; run for longer"
_MOST_LISTED = 6


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], separator: str = ", ", limit: int = _MOST_LISTED) -> str:
    text = separator.join(names[:limit])
    return f"{text} and {len(names) - limit:,} more" if len(names) > limit else text


def duration(seconds: float | None) -> str:
    return NONE if seconds is None else format_duration(seconds)


def rate(per_s: float | None) -> str:
    if per_s is None:
        return NONE
    return f"{per_s:,.0f}" if per_s >= 100 else f"{per_s:.3g}"


def latency(session: SessionResult, name: str) -> str:
    text = duration((session.latency_s or {}).get(name))
    return text + THIN if name in session.too_few_samples else text


def is_thin(name: str, requests: int) -> bool:
    """Tell whether so few requests leave this statistic unsure."""
    return name in PERCENTILES and 0 < requests < samples_needed(PERCENTILES[name])


def statistic(figures: Mapping[str, float] | None, name: str, requests: int) -> str:
    text = duration((figures or {}).get(name))
    return text + THIN if is_thin(name, requests) else text


def ran_on(session: SessionResult) -> str:
    text = place(session.provider, session.device)
    marks = ["stand-in"] if session.stand_in else []
    if session.simulated and "simulat" not in text.lower():
        marks.append("simulated")
    if session.compile and session.load_s is None:
        marks.append("not loaded")
    return f"{text} ({', '.join(marks)})" if marks else text


def nodes(session: SessionResult) -> str:
    if session.nodes is None:
        return NONE if session.load_s is None else "unknown"
    return f"{session.nodes.get(session.chain[0]['name'], 0)}/{sum(session.nodes.values())}"


def placed(session: SessionResult) -> str:
    """Give the count of nodes, which misleads unless the share of the work is beside it."""
    if not (session.cpu_operators and session.work_share):
        return nodes(session)
    return f"{nodes(session)}, {format_share(session.work_share)} of the work"


def outputs(verify: VerifyResult) -> str:
    if verify.verdict == "pass" and any(check.judged_as == "random" for check in verify.outputs.values()):
        return "ok in range"
    if verify.verdict == "pass" and verify.reference == FIRST_ANSWERS:
        return "repeatable"
    if verify.verdict == "pass":
        return "ok" if _largest_error(verify) else "ok exact"
    if verify.verdict == "fail" and verify.against:  # The other session may have another model.
        return "DIFFERS"
    return {"fail": "WRONG", "skipped": "not checked"}.get(verify.verdict, verify.verdict)


def _largest_error(verify: VerifyResult) -> float:
    return max((check.max_abs_error or 0.0 for check in verify.outputs.values()), default=0.0)


def shape(dimensions: list[int | str | None] | None) -> str:
    return "any" if dimensions is None else f"[{','.join('?' if d is None else str(d) for d in dimensions)}]"


def session_notes(session: SessionResult) -> list[str]:
    """What a reader needs in order to know what the figures are figures of."""
    notes = ["times are the simulator's"] if session.simulated else []
    notes += compile_notes(session)
    if not session.compile and session.load_s is not None:
        notes.append(f"load {duration(session.load_s)}")
    if session.first_request_s is not None:
        notes.append(f"first request {duration(session.first_request_s)}")
    if session.requests or session.errors:
        lanes = f", up to {session.concurrency} at a time" if session.concurrency > 1 else ""
        failed = f", {session.errors:,} failed" if session.errors else ""
        notes.append(f"{counted(session.requests, 'request')}{lanes}{failed}")
    notes += transfer_notes(session)
    if session.verify.outputs:
        notes.append(checked_how(session.verify))
    if error := _largest_error(session.verify):
        notes.append(f"largest absolute error {error:.2g}")
    return notes


def compile_notes(session: SessionResult) -> list[str]:
    if not (compiled := session.compile):
        return []
    notes = [f"{'found in the cache' if compiled.cached else 'compiled'}: {compiled.path}"]
    if compiled.cold_load_s is not None or compiled.warm_load_s is not None:
        notes.append(
            f"cold load {duration(compiled.cold_load_s)}, warm load {duration(compiled.warm_load_s)}"
        )
    return notes


def transfer_notes(session: SessionResult) -> list[str]:
    if session.copies_in_request is None:
        return []
    memory = " and ".join(dict.fromkeys(tensor.memory for tensor in session.tensors.values()))
    inside = "transfers inside the timing" if session.copies_in_request else "no transfer timed"
    return [f"{memory} memory, {inside}"]


def checked_how(verify: VerifyResult) -> str:
    how = f"checked on {'synthetic' if verify.synthetic_inputs else 'your'} inputs against {verify.reference}"
    if verify.reference == FIRST_ANSWERS:
        return f"{how}, since it is compiled; only the original shows whether they are right"
    return how


def coverage_notes(session: SessionResult) -> list[str]:
    """Say how many answers were checked and, if all were right, how rare a fault must be to have hidden.

    A repeat of an input shows only that no fault comes and goes.
    """
    verify = session.verify
    if not verify.checked:
        return []
    timed, note = verify.checked_in_window, f"{counted(verify.checked, 'answer')} checked"
    if timed:
        of = f" of {session.requests:,}" if timed < session.requests else ""
        note = f"{'all ' if timed == session.requests else ''}{timed:,}{of} timed answers checked"
    elif session.requests:
        note += ", none of them timed"
    if verify.different_inputs:
        noun = "different input" if verify.different_inputs > 1 else "input"
        note += f", on {counted(verify.different_inputs, noun)}"
    if verify.verdict != "pass" or any(check.caveat for check in verify.outputs.values()):
        return [note]
    claims = []
    if (inputs := _rule_of_three(verify.different_inputs)) > 1:
        claims.append(f"fewer than 1 in {inputs:,} such inputs gets a wrong answer")
    if verify.different_inputs and (repeats := _rule_of_three(timed)) > max(1, inputs):
        claims.append(f"a repeat goes wrong less than once in {repeats:,}")
    return [f"{note}, so {' and '.join(claims)} (95% confidence)" if claims else note]


def _rule_of_three(trials: int) -> int:
    """After so many right trials, a fault is rarer than one in this many. It keeps two figures."""
    one_in = trials // 3
    return int(one_in - one_in % 10 ** max(0, len(str(one_in)) - 2))


def load_notes(session: SessionResult) -> list[str]:
    """How sure the figures are, and what open-loop latency is made of."""
    notes = []
    if bounds := session.confidence.get("p50"):
        notes.append(f"p50 between {duration(bounds[0])} and {duration(bounds[1])} (95% confidence)")
    if (pacing := session.pacing) and pacing.rate_per_s:
        notes.append(f"{pacing.arrivals} arrivals at {rate(pacing.rate_per_s)}/s")
        parts = {"queueing": pacing.queue_s, "service": pacing.service_s, "generator lag": pacing.lag_s}
        notes += [
            f"{name} p50 {duration(p['p50'])}, p99 {duration(p['p99'])}" for name, p in parts.items() if p
        ]
    return notes


def case_notes(case: CaseResult) -> list[str]:
    notes = [f"CPU use {case.cpu_cores:.2f} cores"] if case.cpu_cores is not None else []
    if case.memory.peak_rss_bytes:
        notes.append(f"peak memory {format_size(case.memory.peak_rss_bytes)}")
    if case.soak:
        notes.append(f"soaked for {duration(case.soak.elapsed_s)} of {duration(case.soak.duration_s)}")
        counts = {"intervals": case.soak.intervals, "cycles": case.soak.cycles, "restarts": case.restarts}
        notes += [f"{name}: {count:,}" for name, count in counts.items() if count]
    return notes


def all_findings(result: Result) -> list[Finding]:
    return [*result.findings, *(finding for case in result.cases for finding in case.findings)]
