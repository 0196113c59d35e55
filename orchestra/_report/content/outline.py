"""The content of the Markdown and HTML reports, with the verdict first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from orchestra._base.units import format_size
from orchestra._protocol.conformance import OUTCOMES
from orchestra._report.content import conformance, phrases, sections, studies
from orchestra._report.content.labels import prefixed, sessions, stand_in
from orchestra._report.document import (
    Block,
    Document,
    Notes,
    Remark,
    Remarks,
    Row,
    Section,
    Table,
    Verdict,
    section,
)
from orchestra._result.run import CaseResult, Result

_MEANINGS = {
    "pass": "No check failed.",
    "fail": "A check or a request failed.",
    "refused": "The config, the model or the provider was refused.",
    "crashed": "A worker died or hung, or a plugin raised.",
    "inconclusive": "A check that was asked for could not be decided.",
    "interrupted": "The run did not reach its end. These are its figures so far.",
}


def outline(result: Result) -> Document:
    if conformance.is_suite(result):
        summary, parts = _suite(result)
    else:
        summary = [studies.conclusions(result), _findings(result, "error"), _judgements(result)]
        summary += [_findings(result, "warning"), *_overview(result)]
        parts = [
            studies.compared(result),
            sections.placement(result),
            sections.accuracy(result),
            sections.latency(result),
            sections.rates(result),
            studies.matrix(result),
            studies.interference(result),
            studies.profile(result),
            sections.soak(result),
            section("Notes", _findings(result, "info")),
            sections.given(result),
        ]
    return Document(
        title=_title(result),
        verdict=result.verdict,
        meaning=_MEANINGS[result.verdict],
        stand_ins=_stand_ins(result),
        summary=[block for block in summary if block],
        sections=[part for part in (*parts, _about(result)) if part.blocks],
    )


def _title(result: Result) -> str:
    sources = (result.comparison.b, result.comparison.a) if result.comparison else (result.source,)
    # Windows paths split at either kind of slash.
    return " against ".join(PureWindowsPath(source).name or source for source in sources) or "Orchestra"


def _stand_ins(result: Result) -> list[str]:
    names: dict[str, dict[str, None]] = {}
    for case in result.cases:
        for name, session in case.sessions.items():
            if session.stand_in:
                everywhere = all(c.sessions[name].stand_in for c in result.cases if name in c.sessions)
                label = name if everywhere else prefixed(case.id, name)
                names.setdefault(stand_in(session), {})[label] = None
    return [f"{', '.join(group)} {text}." for text, group in names.items()]


def _findings(result: Result, severity: str) -> Remarks:
    """What every case has in common is said once, and the rest under the case's name."""
    cases = result.cases
    shared = [f for case in cases[:1] for f in case.findings if all(f in other.findings for other in cases)]
    groups = [("", [*result.findings, *shared])]
    groups += [(case.id, [f for f in case.findings if f not in shared]) for case in cases]
    return Remarks(
        [
            Remark(severity, prefixed(name, finding.key, finding.message), finding.hint)
            for name, findings in groups
            for finding in phrases.merged(findings)
            if finding.severity == severity and not (finding.code == "stand_in" and _stand_ins(result))
        ]
    )


def _judgements(result: Result) -> Remarks:
    found = [Remark(*judged) for judged in studies.judgements(result)]
    found += [
        Remark(verdict, prefixed(case.id, text))
        for case in result.cases
        for verdict, text in phrases.judgements(case)
    ]
    return Remarks(sorted(found, key=lambda each: each.verdict == "pass"))


def _overview(result: Result) -> Iterator[Block]:
    """Of a matrix, the winners only: it has a section of its own."""
    result = replace(result, cases=[case for case in result.cases if case.rank == 1] or result.cases)
    timed = any(session.latency_s for _, _, session in sessions(result))
    several = len({case.verdict for case in result.cases}) > 1
    rows: list[Row] = []
    thin = False
    for label, case, session in sessions(result):
        figures = [phrases.latency(session, name) for name in ("p50", "p99")]
        thin = thin or any(figure.endswith(phrases.THIN) for figure in figures)
        rows.append(
            [
                label,
                *[Verdict(case.verdict)] * several,
                *(phrases.ran_on(session), phrases.nodes(session), phrases.outputs(session.verify)),
                *[*figures, phrases.rate(session.throughput_per_s)] * timed,
            ]
        )
    header = ["session", *["case"] * several, "ran on", "nodes", "outputs"]
    yield Table([*header, *["p50", "p99", "requests/s"] * timed], rows)
    yield Notes([sections.THIN_NOTE] * thin)


def _suite(result: Result) -> tuple[list[Block], list[Section]]:
    run = replace(result, cases=[])
    unmatched: list[Row] = [
        [
            case.id,
            Verdict("known" if case.known else case.verdict),
            case.outcome or "",
            conformance.reason(case),
        ]
        for case in result.cases
        if case.outcome != "match"
    ]
    findings = [_findings(run, severity) for severity in ("error", "warning", "info")]
    session = next(iter(result.cases[0].sessions.values()))
    outcomes = [name for name in OUTCOMES if any(case.outcome == name for case in result.cases)]

    def tally(name: str, cases: list[CaseResult]) -> Row:
        counts = [sum(case.outcome == outcome for case in cases) for outcome in outcomes]
        partly = sum(any(s.cpu_operators for s in c.sessions.values()) for c in cases if c.outcome == "match")
        return [name, *(f"{count:,}" if count else phrases.NONE for count in (len(cases), *counts, partly))]

    groups: dict[str, list[CaseResult]] = {}
    for case in result.cases:
        groups.setdefault(conformance.operator(case), []).append(case)
    columns = ["cases", *(name.replace("_", " ") for name in outcomes), "match, partly on the CPU"]
    by_operator = [tally(name, cases) for name, cases in sorted(groups.items())]
    return [Table(["ran on", *columns], [tally(phrases.ran_on(session), result.cases)]), *findings], [
        section("Cases that do not match", Table(["case", "verdict", "outcome", "reason"], unmatched)),
        section("By operator", Table(["operator", *columns], by_operator)),
    ]


def _about(result: Result) -> Section:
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
