"""The parts of a report that describe sessions: placement, accuracy, latency, rate and soak."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from orchestra._report.content import phrases, plots
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import Block, Charts, Notes, Row, Section, Table, Verdict, section
from orchestra._result.outputs import OutputCheck
from orchestra._result.run import Result
from orchestra._result.session import SessionResult
from orchestra._stats.histogram import PERCENTILES, samples_needed

THIN_NOTE = f"{phrases.THIN} too few samples for this percentile; run for longer"
_STATISTICS = ("min", "p50", "p90", "p99", "p999", "max")


def placement(result: Result) -> Section:
    rows = [
        [label, session.model, _nodes(session), _counted(session.cpu_operators)]
        for label, _, session in sessions(result)
    ]
    tensors = dict.fromkeys(  # The cases of a matrix mostly repeat each other.
        (name, key, t.role, t.dtype, phrases.shape(t.shape), t.memory, "yes" if t.preallocated else "no")
        for case in result.cases
        for name, session in case.sessions.items()
        for key, t in session.tensors.items()
    )
    return section(
        "Placement",
        Table(["session", "model", "nodes by provider", "left on the CPU"], rows),
        Table(["session", "tensor", "role", "type", "shape", "memory", "pre-allocated"], list(tensors)),
    )


def given(result: Result) -> Section:
    rows = [
        [label, title, "\n".join(f"{key} = {_literal(value)}" for key, value in entries.items())]
        for label, _, session in sessions(result)
        for title, entries in (
            *((entry["name"], entry["options"]) for entry in session.chain),
            ("session config", session.session_config),
            ("run config", session.run_config),
            ("session options", session.session_options),
            ("fixed dimensions", session.fixed_dims),
        )
        if entries
    ]
    return section("Given to the runtime", Table(["session", "table", "entries"], rows))


def _literal(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _nodes(session: SessionResult) -> str:
    return phrases.nodes(session) if session.nodes is None else _counted(session.nodes, "\n")


def _counted(counts: Mapping[str, int], separator: str = ", ") -> str:
    return separator.join(f"{name}: {count:,}" for name, count in counts.items()) or phrases.NONE


def accuracy(result: Result) -> Section:
    rows: list[Row] = []
    notes = []
    methods: dict[str, list[str]] = {}
    for label, _, session in sessions(result):
        verify = session.verify
        for name, check in verify.outputs.items():
            errors = [_number(check.max_abs_error), _number(check.max_rel_error), _number(check.cosine, 7)]
            rows.append([label, name, Verdict(check.verdict), *errors, _tolerance(check)])
            notes += [f"{label}: {name}: {check.reason}"] * bool(check.reason)
        if verify.checks:
            inputs = "synthetic" if verify.synthetic_inputs else "your"
            methods.setdefault(f"checked on {inputs} inputs against {verify.reference}", []).append(label)
        else:
            notes.append(prefixed(label, "not checked", verify.reason))
    for method, labels in methods.items():
        everyone = len(labels) == len(list(sessions(result))) > 1
        notes.append(prefixed("every session" if everyone else "; ".join(labels), method))
    header = ["session", "output", "verdict", "abs. error", "rel. error", "cosine", "tolerance"]
    return section("Accuracy", Table(header, rows), Notes(notes))


def _number(value: float | None, digits: int = 2) -> str:
    return phrases.NONE if value is None else f"{value:.{digits}g}"


def _tolerance(check: OutputCheck) -> str:
    limits = {"rtol": check.rtol, "atol": check.atol, "cosine": check.min_cosine}
    found = [
        f"{name} {_number(limit, 6 if name == 'cosine' else 2)}" for name, limit in limits.items() if limit
    ]
    return ", ".join(found) or phrases.NONE


def latency(result: Result) -> Section:
    rows = [row for label, _, session in sessions(result) for row in _latency_rows(label, session)]
    if not rows:
        return section("Latency")
    notes = [THIN_NOTE] * any(cell.endswith(phrases.THIN) for row in rows for cell in row[2:])
    for case in result.cases:
        for name, session in case.sessions.items():
            found = [*phrases.session_notes(session), *phrases.load_notes(session)]
            notes += [prefixed(case.id, name, "; ".join(found))] * bool(found)
        if found := phrases.case_notes(case):
            notes.append(prefixed(case.id, "; ".join(found)))
    header = ["session", "requests", *(name.replace("p999", "p99.9") for name in _STATISTICS)]
    return section("Latency", Charts(plots.distributions(result)), Table(header, rows), Notes(notes))


def _latency_rows(label: str, session: SessionResult) -> Iterator[list[str]]:
    if not session.latency_s:
        return
    parts = [(label, session.requests, session.latency_s)]
    parts += [(f"{label}, {s.label}", s.requests, s.latency_s or {}) for s in session.by_shape]
    for title, requests, figures in parts:
        yield [title, f"{requests:,}", *(_figure(figures, name, requests) for name in _STATISTICS)]


def _figure(figures: Mapping[str, float] | None, name: str, requests: int) -> str:
    thin = name in PERCENTILES and 0 < requests < samples_needed(PERCENTILES[name])
    return phrases.duration((figures or {}).get(name)) + phrases.THIN * thin


def rates(result: Result) -> Section:
    blocks: list[Block] = [Charts(plots.rates(result))]
    for label, _, session in sessions(result):
        rows: list[Row] = [
            [
                *(phrases.rate(trial.rate_per_s), Verdict("pass" if trial.passed else "fail")),
                *(f"{trial.requests:,}", f"{trial.dropped:,}"),
                *(_figure(trial.latency_s, name, trial.requests) for name in ("p50", "p90", "p99")),
            ]
            for trial in (session.pacing.trials if session.pacing else ())
        ]
        header = ["requests/s", "thresholds", "requests", "dropped", "p50", "p90", "p99"]
        blocks.append(Table(header, rows, f"{label}: the search's trials, in order"))
    return section("Latency against rate", *blocks)


def soak(result: Result) -> Section:
    blocks: list[Block] = []
    for case in result.cases:
        if case.soak is None:
            continue
        rows = [
            [str(number), phrases.duration(each.t_s), each.time, each.kind, each.message]
            for number, each in enumerate(case.soak.incidents, 1)
        ]
        blocks += [
            Notes([prefixed(case.id, "; ".join([*phrases.case_notes(case), *["no incident"] * (not rows)]))]),
            Charts(plots.soak(case, case.soak)),
            Table(["incident", "after", "at", "kind", "message"], rows),
        ]
    return section("Soak", *blocks)
