"""The parts of a report that describe sessions: placement, settings, outputs and the host."""

from __future__ import annotations

import json

from orchestra._base.units import format_size
from orchestra._report.content import findings, phrases
from orchestra._report.content.labels import prefixed, sessions
from orchestra._report.document import Notes, Section, Table, TableRow, VerdictCell, section
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.run import Result


def plan(result: Result) -> Table:
    rows = [
        [label, session.model, phrases.ran_on(session), session.runtime_version]
        for label, _, session in sessions(result)
    ]
    return Table(["session", "model", "would run on", "ONNX Runtime"], rows)


def tensors(result: Result) -> Section:
    rows = dict.fromkeys(  # The cases of a matrix mostly repeat each other.
        (name, key, t.role, t.dtype, phrases.shape(t.shape), t.memory, "yes" if t.preallocated else "no")
        for case in result.cases
        for name, session in case.sessions.items()
        for key, t in session.tensors.items()
    )
    header = ["session", "tensor", "role", "type", "shape", "memory", "pre-allocated"]
    return section("Tensors", Table(header, list(rows)))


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


def outputs(result: Result) -> Section:
    rows: list[TableRow] = []
    notes = []
    methods: dict[str, list[str]] = {}
    for label, _, session in sessions(result):
        verify = session.verify
        for name, check in verify.outputs.items():
            errors = [_number(check.max_abs_error), _number(check.max_rel_error), _number(check.cosine, 7)]
            scales = [_number(each) for each in (check.rms_error, check.noise, check.signal)]
            rows.append([label, name, VerdictCell(check.verdict), *errors, *scales, _tolerance(check)])
        notes += [prefixed(label, line) for line in _reasons(verify)]
        if verify.outputs:
            inputs = "synthetic" if verify.synthetic_inputs else "your"
            methods.setdefault(f"checked on {inputs} inputs against {verify.reference}", []).append(label)
        else:
            notes.append(prefixed(label, "not checked", verify.reason))
    for method, labels in methods.items():
        everyone = len(labels) == len(list(sessions(result))) > 1
        notes.append(prefixed("every session" if everyone else "; ".join(labels), method))
    header = ["session", "output", "verdict", "abs. error", "rel. error", "cosine"]
    header += ["rms error", "noise", "signal", "tolerance"]
    return section("Outputs", Table(header, rows), Notes(notes))


def _reasons(verify: VerifyResult) -> list[str]:
    alike: dict[str, list[str]] = {}
    for name, check in verify.outputs.items():
        if check.reason:
            alike.setdefault(findings.without_figures(check.reason), []).append(f"{name}: {check.reason}")
    lines = []
    for group in alike.values():
        if len(group) > findings.MOST_ALIKE:
            lines.append(f"{group[0]} (and {len(group) - 1:,} more outputs like it)")
        else:
            lines += group
    return lines


def _number(value: float | None, digits: int = 2) -> str:
    return phrases.NONE if value is None else f"{value:.{digits}g}"


def _tolerance(check: OutputCheck) -> str:
    limits = {"rtol": check.rtol, "atol": check.atol, "cosine": check.min_cosine}
    limits |= {"rms": check.rms_limit, "top-1": check.min_top1, "KL": check.max_kl}
    found = [
        f"{name} {_number(limit, 6 if name in ('cosine', 'top-1') else 2)}"
        for name, limit in limits.items()
        if limit
    ]
    return ", ".join([*found, f"as {check.judged_as}"] if check.judged_as else found) or phrases.NONE


def about(result: Result) -> Section:
    facts = {"command": result.command, "source": result.source, "started": result.started}
    facts["finished"] = result.finished or ""
    for key, value in result.host.items():
        sized = key.endswith("_bytes") and value is not None
        facts[key.removesuffix("_bytes")] = format_size(value) if sized else str(value or "")
    versions: dict[str, dict[str, None]] = {}
    for _, _, session in sessions(result):
        for name, version in session.versions.items():
            versions.setdefault(name, {})[version] = None
    rows = [*facts.items(), *((name, ", ".join(found)) for name, found in versions.items())]
    return section("Run and host", Table(["fact", "value"], [row for row in rows if row[1]]))
