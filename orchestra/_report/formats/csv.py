"""A result as CSV: a row for each session, and one more for each shape that it rotates through."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator

from orchestra._base.findings import errors
from orchestra._base.text import as_text_cell
from orchestra._config.matrix import spelt
from orchestra._report.content import judgements, labels, phrases
from orchestra._report.document import printable
from orchestra._result.accuracy import SOURCES
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra._stats.histogram import PERCENTILES

_STATISTICS = ("min", "mean", *PERCENTILES, "max")
_COLUMNS = (
    *("run_verdict", "case", "case_verdict", "outcome", "rank", "session", "shape", "model"),
    *("provider", "device", "stand_in", "requested", "runtime_version", "provider_nodes", "total_nodes"),
    *("outputs", "max_abs_error", "concurrency", "requests", "errors", "dropped", "throughput_per_s"),
    *(f"{name}_s" for name in _STATISTICS),
    *("too_few_samples", "p50_low_s", "p50_high_s", "rate_per_s", "highest_rate_per_s"),
    *("load_s", "first_request_s", "peak_rss_bytes", "slowdown_in_company"),
    *("b_over_a", "b_over_a_low", "b_over_a_high", "problems"),
    *("simulated", "partitions", "work_share"),
    *("model_sha256", "model_bytes", "cosine", "top1_agreement", "kl", "snr_db"),
)

Cells = dict[str, object]


def render(result: Result) -> str:
    rows = [row for case in result.cases or [CaseResult()] for row in _rows(result, case)]
    settings = dict.fromkeys(f"matrix.{key}" for case in result.cases for key in case.settings)
    in_lab = ["machine"] if any(case.machine for case in result.cases) else []
    sessions = [session for case in result.cases for session in case.sessions.values()]
    optional = dict.fromkeys(key for each in sessions for key in _steps(each) | _accuracy(each))
    columns = [*_COLUMNS, *in_lab, *optional, *settings]
    text = io.StringIO()
    # Unquoted, a name could start a cell of its own where the spreadsheet also splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _rows(result: Result, case: CaseResult) -> Iterator[Cells]:
    problems = [finding.message for finding in errors([*result.findings, *case.findings])]
    judged = [*judgements.of_case(case), *judgements.of_comparison(result)]
    problems += [each.text for each in judged if each.verdict in ("fail", "inconclusive")]
    common: Cells = {
        "run_verdict": result.verdict,
        "case": case.id,
        "case_verdict": case.verdict if result.cases else "",
        "outcome": case.outcome,
        "rank": case.rank,
        "machine": case.machine,
        "problems": "; ".join(problems),
        **{f"matrix.{key}": _setting(value) for key, value in case.settings.items()},
    }
    if not case.sessions:
        yield common
    for name, session in case.sessions.items():
        identity = common | {"session": name} | _identity(session)
        memory = {"peak_rss_bytes": case.memory.peak_rss_bytes or None}
        figures = _figures(session) | _steps(session) | _agreement(session) | _accuracy(session)
        yield identity | figures | memory | _compared(result, case, name)
        for shape in session.by_shape:
            yield identity | {"shape": shape.label} | _latency(shape.latency_s, shape.requests)


def _setting(value: object) -> object:
    return value if isinstance(value, int | float) else spelt(value)


def _compared(result: Result, case: CaseResult, name: str) -> Cells:
    if not result.comparison or case.id != "B":
        return {}
    for each in result.comparison.sessions:
        if each.b == name:
            low, high = each.interval or (None, None)
            return {"b_over_a": each.ratio, "b_over_a_low": low, "b_over_a_high": high}
    return {}


def _identity(session: SessionResult) -> Cells:
    nodes = session.nodes
    return {
        "model": session.model,
        "model_sha256": session.model_sha256,
        "model_bytes": session.model_bytes,
        "provider": session.provider,
        "device": session.device,
        "stand_in": session.stand_in,
        "requested": labels.requested(session),
        "runtime_version": session.runtime_version,
        "provider_nodes": None if nodes is None else nodes.get(session.chain[0]["name"], 0),
        "total_nodes": None if nodes is None else sum(nodes.values()),
        "simulated": session.simulated,
        "partitions": session.partitions,
        "work_share": session.work_share,
        "outputs": session.verify.verdict,
        "concurrency": session.concurrency,
    }


def _figures(session: SessionResult) -> Cells:
    differences = [c.max_abs_error for c in session.verify.outputs.values() if c.max_abs_error is not None]
    low, high = session.confidence.get("p50") or (None, None)
    pacing = session.pacing
    return _latency(session.latency_s, session.requests) | {
        "max_abs_error": max(differences, default=None),
        "errors": session.errors,
        "dropped": session.dropped,
        "throughput_per_s": session.throughput_per_s,
        "p50_low_s": low,
        "p50_high_s": high,
        "rate_per_s": pacing and pacing.rate_per_s,
        "highest_rate_per_s": pacing and pacing.highest_rate_per_s,
        "load_s": session.load_s,
        "first_request_s": session.first_request_s,
        "slowdown_in_company": session.interference and session.interference.slowdown,
    }


def _agreement(session: SessionResult) -> Cells:
    """Give the worst of each figure among the outputs, against the original if there is one."""
    checks = ((session.original and session.original.outputs) or session.verify.outputs).values()

    def known(field: str) -> list[float]:
        return [value for check in checks if (value := getattr(check, field)) is not None]

    return {
        "cosine": min(known("cosine"), default=None),
        "top1_agreement": min(known("top1"), default=None),
        "kl": max(known("kl"), default=None),
        "snr_db": min(known("snr_db"), default=None),
    }


def _accuracy(session: SessionResult) -> Cells:
    """Give the columns that only a session with an original or with samples has."""
    cells: Cells = {}
    if original := session.original:
        cells |= {"original": original.model, "original_sha256": original.sha256}
        cells["original_bytes"] = original.size_bytes
    if accuracy := session.accuracy:
        cells |= {"data": "; ".join(accuracy.data), "samples": accuracy.samples, "changed": accuracy.changed}
        for name, metric in accuracy.metrics.items():
            for field in (*SOURCES, "drop"):
                column = f"accuracy.{name}" if field == "value" else f"accuracy.{name}.{field}"
                low, high = getattr(metric, f"{field}_interval") or (None, None)
                cells |= {column: getattr(metric, field), f"{column}_low": low, f"{column}_high": high}
    return cells


def _steps(session: SessionResult) -> Cells:
    """Give the columns that only a generation or a stream has."""
    if generation := session.generation:
        times = {"first_token": generation.first_token_s, "next_token": generation.next_token_s}
        rate: Cells = {"tokens_per_s": generation.tokens_per_s}
    elif stream := session.stream:
        times, rate = {"step": stream.step_s}, {"steps_per_s": stream.steps_per_s}
    else:
        return {}
    return {
        f"{name}_{p}_s": (found or {}).get(p) for name, found in times.items() for p in ("p50", "p99")
    } | rate


def _latency(figures: dict[str, float] | None, requests: int) -> Cells:
    thin = [name for name in PERCENTILES if phrases.is_thin(name, requests)]
    cells = {f"{name}_s": value for name, value in (figures or {}).items()}
    return {"requests": requests, "too_few_samples": " ".join(thin), **cells}


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = printable(str(value)).replace("\n", " ")
    return as_text_cell(text)
