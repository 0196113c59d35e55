"""A result on the screen, leading with what matters."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Iterator
from pathlib import Path

from rich.text import Text

from orchestra._records.result import CaseResult, Result, SessionResult
from orchestra._report import comparison, wording
from orchestra._report.screen import VERDICT_STYLES, finding_text, plain, table
from orchestra.plugin import Finding


def render(result: Result, shown: Collection[Finding] = ()) -> Text:
    """`shown` are findings that are on the screen already."""
    findings = wording.merged(f for f in wording.all_findings(result) if f not in shown)

    def listed(severity: str) -> list[Text]:
        return [finding_text(finding, result.source) for finding in findings if finding.severity == severity]

    blocks = [listed("warning")]
    for case in result.cases:
        blocks += _plan(case) if result.command == "plan" else _case(case)
    if compared := result.comparison:
        notes = [plain(note, "dim") for note in comparison.notes(compared)]
        blocks.append([table(comparison.HEADER, comparison.rows(compared)), *notes])
    blocks += [listed("info"), listed("error"), _verdict(result)]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def _case(case: CaseResult) -> Iterator[list[Text]]:
    if not case.sessions:
        return
    rows = []
    for name, session in case.sessions.items():
        figures = [wording.latency(session, "p50"), wording.latency(session, "p99")]
        facts = [wording.ran_on(session), wording.nodes(session), wording.outputs(session.verify)]
        rows.append([name, *facts, *figures, wording.rate(session.throughput_per_s)])
        for shape in session.by_shape:
            figures = [wording.shape_latency(shape, "p50"), wording.shape_latency(shape, "p99")]
            rows.append([f"  {shape.label}", "", "", "", *figures, ""])
    heading = [plain(f"{case.id}: {case.verdict}", "bold")] if case.id else []
    yield [*heading, table(["session", "ran on", "nodes", "outputs", "p50", "p99", "requests/s"], rows)]

    notes = [
        f"{name}: {'; '.join(found)}"
        for name, session in case.sessions.items()
        for found in (wording.session_notes(session), wording.load_notes(session))
        if found
    ]
    if found := wording.case_notes(case):
        notes.append("; ".join(found))
    if any(cell.endswith(wording.THIN) for row in rows for cell in row[4:]):
        notes.append(f"{wording.THIN} too few samples for this percentile; run for longer")
    yield [plain(note, "dim") for note in notes]


def _plan(case: CaseResult) -> Iterator[list[Text]]:
    for name, session in case.sessions.items():
        title = f"{f'{case.id}: ' * bool(case.id)}{name}: {session.model} on {wording.ran_on(session)}"
        yield [plain(f"{title}, ONNX Runtime {session.runtime_version}", "bold"), *_strings(session)]
        rows = [
            [
                tensor_name,
                t.role,
                t.dtype,
                wording.shape(t.shape),
                t.memory,
                "yes" if t.preallocated else "no",
            ]
            for tensor_name, t in session.tensors.items()
        ]
        yield [table(["tensor", "role", "type", "shape", "memory", "pre-allocated"], rows)]


def _strings(session: SessionResult) -> Iterator[Text]:
    tables = [(f"provider {entry['name']}", entry["options"]) for entry in session.chain]
    others = {
        "session config": session.session_config,
        "run config": session.run_config,
        "session options": session.session_options,
        "fixed dimensions": session.fixed_dims,
    }
    for title, entries in [*tables, *(item for item in others.items() if item[1])]:
        yield plain(f"  {title}")
        for key, value in entries.items():
            yield plain(f"    {key} = {value if isinstance(value, str) else json.dumps(value)}")


def _verdict(result: Result) -> list[Text]:
    if result.command == "plan" and result.verdict == "pass":
        return []
    lines = [
        Text.assemble(
            (f"{verdict:<4}  ", VERDICT_STYLES.get(verdict, "red")),
            plain(f"{case.id}: {text}" if case.id else text),
        )
        for case in result.cases
        for verdict, text in wording.judgements(case)
    ]
    lines += [
        Text.assemble((f"{verdict:<4}  ", VERDICT_STYLES.get(verdict, "red")), plain(text))
        for verdict, text in (comparison.judgements(result.comparison) if result.comparison else ())
    ]
    where = f"  saved in {_short(result.folder)}" if result.folder else ""
    style = "bold " + VERDICT_STYLES.get(result.verdict, "red")
    return [*lines, Text.assemble((result.verdict.upper(), style), plain(where))]


def _short(path: str) -> str:
    with contextlib.suppress(ValueError, OSError):
        return str(Path(path).relative_to(Path.cwd()))
    return path
