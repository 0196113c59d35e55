"""A result on the screen, leading with what matters."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from orchestra._report.content import comparison, phrases, shipping
from orchestra._report.screen import VERDICT_STYLES, finding_text, plain, table
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding

_OPERATORS_SHOWN = 10


def render(result: Result, shown: Collection[Finding] = ()) -> Text:
    """`shown` are findings that are on the screen already."""
    findings = phrases.merged(_findings(result, shown))

    def listed(severity: str) -> list[Text]:
        return [finding_text(finding, result.source) for finding in findings if finding.severity == severity]

    blocks = [listed("warning")]
    if result.command == "plan":
        blocks += [block for case in result.cases for block in _plan(case)]
    elif shipping.matrix_cases(result):
        blocks += _matrix(result)
    else:
        blocks += [block for c in result.cases if not c.alone for block in (*_case(c), *_extras(c))]
    if compared := result.comparison:
        notes = [plain(note, "dim") for note in comparison.notes(compared)]
        blocks.append([table(comparison.HEADER, comparison.rows(compared)), *notes])
    blocks += [listed("info"), listed("error"), _verdict(result)]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def _findings(result: Result, shown: Collection[Finding]) -> Iterator[Finding]:
    """Each once. One that only some cases have names them."""
    yield from (finding for finding in result.findings if finding not in shown)
    holders: dict[Finding, list[CaseResult]] = {}
    for case in result.cases:
        for finding in case.findings:
            holders.setdefault(finding, []).append(case)
    total = sum(not case.alone for case in result.cases)
    for finding, holding in holders.items():
        cases = [case for case in holding if not case.alone] or holding
        if finding in shown:
            continue
        if result.comparison or (len(cases) == total and not cases[0].alone):
            yield finding
        else:
            where = "In " + "; ".join(case.id for case in cases)
            yield replace(finding, hint=f"{finding.hint}\n{where}".strip())


def _matrix(result: Result) -> Iterator[list[Text]]:
    header, rows = shipping.matrix_table(result)
    legend = {
        "= tied": any(row[0].endswith("=") for row in rows) and header[0] == "rank",
        f"{phrases.THIN} too few samples for this percentile; run for longer": any(
            cell.endswith(phrases.THIN) for row in rows for cell in row
        ),
    }
    yield [table(header, rows), *(plain(note, "dim") for note, needed in legend.items() if needed)]
    yield [plain(sentence) for sentence in shipping.ranking_sentences(result)]
    best = shipping.matrix_cases(result)[0]
    if extras := list(_extras(best)):
        yield [plain(f"{best.id} (result.json has the other cases):", "bold")]
        yield from extras


def _extras(case: CaseResult) -> Iterator[list[Text]]:
    if sentences := shipping.interference_sentences(case):
        yield [table(*shipping.interference_table(case)), *map(plain, sentences)]
    for name, session in case.sessions.items():
        if session.profile:
            first, *rest = map(plain, shipping.profile_sentences(name, session.profile))
            yield [first, table(*shipping.profile_table(session.profile, _OPERATORS_SHOWN)), *rest]


def _case(case: CaseResult) -> Iterator[list[Text]]:
    if not case.sessions:
        return
    rows = []
    for name, session in case.sessions.items():
        figures = [phrases.latency(session, "p50"), phrases.latency(session, "p99")]
        facts = [phrases.ran_on(session), phrases.nodes(session), phrases.outputs(session.verify)]
        rows.append([name, *facts, *figures, phrases.rate(session.throughput_per_s)])
        for shape in session.by_shape:
            figures = [phrases.shape_latency(shape, "p50"), phrases.shape_latency(shape, "p99")]
            rows.append([f"  {shape.label}", "", "", "", *figures, ""])
    heading = [plain(f"{case.id}: {case.verdict}", "bold")] if case.id else []
    yield [*heading, table(["session", "ran on", "nodes", "outputs", "p50", "p99", "requests/s"], rows)]

    notes = [
        f"{name}: {'; '.join(found)}"
        for name, session in case.sessions.items()
        for found in (phrases.session_notes(session), phrases.load_notes(session))
        if found
    ]
    if found := phrases.case_notes(case):
        notes.append("; ".join(found))
    if any(cell.endswith(phrases.THIN) for row in rows for cell in row[4:]):
        notes.append(f"{phrases.THIN} too few samples for this percentile; run for longer")
    yield [plain(note, "dim") for note in notes]


def _plan(case: CaseResult) -> Iterator[list[Text]]:
    for name, session in case.sessions.items():
        title = f"{f'{case.id}: ' * bool(case.id)}{name}: {session.model} on {phrases.ran_on(session)}"
        yield [plain(f"{title}, ONNX Runtime {session.runtime_version}", "bold"), *_strings(session)]
        rows = [
            [
                tensor_name,
                t.role,
                t.dtype,
                phrases.shape(t.shape),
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
    best = result.ranking.winners[:1] if result.ranking else []
    lines = [
        Text.assemble(
            (f"{verdict:<4}  ", VERDICT_STYLES.get(verdict, "red")),
            plain(f"{case.id}: {text}" if case.id else text),
        )
        for case in result.cases
        for verdict, text in phrases.judgements(case)
        if verdict != "pass" or not case.settings or case.id in best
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
