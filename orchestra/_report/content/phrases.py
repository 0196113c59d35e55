"""Phrases that every report format shares."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from orchestra._base.units import format_duration, format_size
from orchestra._result.outputs import VerifyResult
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult, ShapeResult, place
from orchestra._stats.histogram import PERCENTILES, samples_needed
from orchestra.plugin import Finding

NONE = "-"
THIN = "*"


def duration(seconds: float | None) -> str:
    return NONE if seconds is None else format_duration(seconds)


def rate(per_s: float | None) -> str:
    if per_s is None:
        return NONE
    return f"{per_s:,.0f}" if per_s >= 100 else f"{per_s:.3g}"


def latency(session: SessionResult, name: str) -> str:
    return duration((session.latency_s or {}).get(name)) + THIN * (name in session.too_few_samples)


def shape_latency(shape: ShapeResult, name: str) -> str:
    thin = 0 < shape.requests < samples_needed(PERCENTILES[name])
    return duration((shape.latency_s or {}).get(name)) + THIN * thin


def ran_on(session: SessionResult) -> str:
    return place(session.provider, session.device) + " (stand-in)" * session.stand_in


def nodes(session: SessionResult) -> str:
    if session.nodes is None:
        return NONE if session.load_s is None else "unknown"
    return f"{session.nodes.get(session.chain[0]['name'], 0)}/{sum(session.nodes.values())}"


def outputs(verify: VerifyResult) -> str:
    errors = [check.max_abs_error for check in verify.outputs.values() if check.max_abs_error is not None]
    if verify.verdict == "pass":
        return f"ok {max(errors):.0e}" if any(errors) else "ok exact"
    return {"fail": "WRONG", "skipped": "not checked"}.get(verify.verdict, verify.verdict)


def shape(dimensions: list[int | str | None] | None) -> str:
    return "any" if dimensions is None else f"[{','.join('?' if d is None else str(d) for d in dimensions)}]"


def session_notes(session: SessionResult) -> list[str]:
    """What a reader needs in order to know what the figures are figures of."""
    notes = []
    if compiled := session.compile:
        notes.append(f"{'found in the cache' if compiled.cached else 'compiled'}: {compiled.path}")
        notes.append(
            f"cold load {duration(compiled.cold_load_s)}, warm load {duration(compiled.warm_load_s)}"
        )
    elif session.load_s is not None:
        notes.append(f"load {duration(session.load_s)}")
    if session.first_request_s is not None:
        notes.append(f"first request {duration(session.first_request_s)}")
    if session.requests or session.errors:
        lanes = f" on {session.concurrency} lanes" * (session.concurrency > 1)
        notes.append(
            f"{session.requests:,} requests{lanes}" + f", {session.errors:,} failed" * bool(session.errors)
        )
    if session.copies_in_request is not None:
        memory = " and ".join(dict.fromkeys(tensor.memory for tensor in session.tensors.values()))
        inside = "transfers inside the timing" if session.copies_in_request else "no transfer timed"
        notes.append(f"{memory} memory, {inside}")
    if session.verify.checks:
        inputs = "synthetic" if session.verify.synthetic_inputs else "your"
        notes.append(f"checked on {inputs} inputs against {session.verify.reference}")
    return notes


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


def judgements(case: CaseResult) -> list[tuple[str, str]]:
    """The verdict and the evidence of each threshold, search and soak diagnosis."""
    found = []
    for name, session in case.sessions.items():
        if session.pacing and (highest := session.pacing.highest_rate_per_s):
            found.append(("pass", f"{name}: the highest rate that holds is {rate(highest)}/s"))
        found += [(judged.verdict, f"{name}: {judged.message}") for judged in session.thresholds]
    for name, diagnosis in case.soak.diagnoses.items() if case.soak else ():
        verdict = "warn" if (name, diagnosis.verdict) == ("drift", "fail") else diagnosis.verdict
        found.append((verdict, f"{name}: {diagnosis.message}"))
    return found


def all_findings(result: Result) -> list[Finding]:
    return [*result.findings, *(finding for case in result.cases for finding in case.findings)]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for what several sessions share, with their keys joined."""
    keys: dict[Finding, dict[str, None]] = {}
    for finding in findings:
        key = finding.key if finding.severity == "error" else finding.key.removeprefix("sessions.")
        if finding.severity == "info":
            key = key.partition(".")[0]  # A note names its own subject.
        keys.setdefault(replace(finding, key=""), {})[key] = None
    return [replace(finding, key=", ".join(filter(None, names))) for finding, names in keys.items()]
