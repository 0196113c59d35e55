"""A result as a document: in brief for a screen, or in full for a page."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

from orchestra._report.content import (
    accuracy,
    adaptation,
    conformance,
    essentials,
    findings,
    judgements,
    machines,
    phrases,
    samples,
    sections,
    shipping,
    steps,
    studies,
    targets,
)
from orchestra._report.content.labels import prefixed, sessions, stand_in
from orchestra._report.content.overview import conditions, overview
from orchestra._report.content.placement import placement
from orchestra._report.document import Block, Document, Mark, Notes, Remark, Remarks, Section, section
from orchestra._result.run import CaseResult, Result
from orchestra.plugin import Finding

_MEANINGS = {
    "pass": "No check failed.",
    "fail": "A check or a request failed.",
    "refused": "The config, the model or the provider was refused.",
    "crashed": "A worker died or hung, or a plugin raised.",
    "inconclusive": "A check could not be decided, or a figure is not for what was asked.",
    "interrupted": "The run did not reach its end. These are its figures so far.",
    "planned": "Nothing was run.",
}


def outline(
    result: Result, *, brief: bool = False, terse: bool = False, shown: Collection[Finding] = ()
) -> Document:
    """Describe a result. A `brief` document has a part of what the full one has, and nothing else.

    A brief one that is `terse` keeps only what could change a decision. `shown` are findings that the
    reader has seen already.
    """
    suite = conformance.is_suite(result)
    planned = result.command == "plan"
    terse = terse and not (suite or planned or result.command == "targets")  # All that these show is needed.
    leading = _leading(result)
    announcements = {finding for finding in phrases.all_findings(result) if finding.code == "stand_in"}
    omitted = {*shown, *targets.beside_the_point(result)}
    if terse:
        omitted |= essentials.background(result)
    # A test's findings are the reason for its outcome, and are given with that.
    remarks = findings.remarks(replace(result, cases=[]) if suite else result, {*omitted, *announcements})
    errors, warnings, notes = (
        Remarks([remark for remark in remarks if remark.verdict == severity])
        for severity in ("error", "warning", "info")
    )
    if suite:
        summary, parts = conformance.described(result, brief=brief)
    elif result.command == "targets":
        summary, parts = targets.summary(result), [] if brief else [placement(result)]
    elif machines.by_machine(result):
        summary, parts = _of_a_lab(result, brief=brief, terse=terse)
    elif planned:
        summary, parts = [sections.plan(result)], [sections.given(result), sections.tensors(result)]
    elif brief:
        summary, parts = _brief(result, leading, terse=terse)
    else:
        summary, parts = [*overview(leading), *steps.summary(leading)], _details(result, leading)
        summary += samples.summary(replace(result, cases=leading))
    parts.append(section("Notes", notes))
    if not brief:
        parts.append(hosts := machines.hosts(result))
        if hosts.blocks:  # Nothing ran on the client.
            result = replace(result, host={})
        parts += (
            [sections.about(result)] if suite or planned else [sections.given(result), sections.about(result)]
        )
    verdict = "planned" if planned and result.verdict == "pass" else result.verdict
    caveat = "" if suite or planned else _caveat(result)
    return Document(
        title=_title(result),
        verdict=verdict,
        caveat=caveat,
        meaning=f"{_MEANINGS[verdict].removesuffix('.')}, {caveat}." if caveat else _MEANINGS[verdict],
        folder=result.folder,
        stand_ins=_stand_ins(result, announcements, shown),
        errors=errors,
        warnings=warnings,
        judgements=_judgements(result, leading if brief else result.cases),
        winner=Notes([*shipping.ranking_sentences(result), *machines.ranking_sentences(result)]),
        conclusions=_conclusions(result, suite, leading if brief else result.cases),
        left_out=essentials.left_out(result) if terse else "",
        summary=[block for block in [*adaptation.summary(result.adaptation), *summary] if block],
        sections=[part for part in parts if part.blocks],
    )


def _caveat(result: Result) -> str:
    if result.verdict != "pass":
        return _which_cases(result)
    # Runs stored before 0.3 can hold an undecided check under a pass.
    verdicts = {session.verify.verdict for case in result.cases for session in case.sessions.values()}
    return "but some outputs could not be checked" if "inconclusive" in verdicts else ""


def _which_cases(result: Result) -> str:
    """Keep a matrix's verdict, which is that of its worst case, from being read as its winner's."""
    cases = shipping.matrix_cases(result)
    alike = sum(case.verdict == result.verdict for case in cases)
    if not (result.ranking and result.ranking.winners and alike) or result.verdict == "interrupted":
        return ""
    return f"in {alike:,} of {len(cases):,} cases; the best, {result.ranking.winners[0]}, passed"


def _leading(result: Result) -> list[CaseResult]:
    """Give the cases that a report leads with: of a matrix the best, and never a session's baseline."""
    parts = machines.by_peers(result).values()
    best = [case for part in parts for case in shipping.matrix_cases(part)[:1]]
    return best or [case for case in result.cases if not (case.alone or case.share)]


def _of_a_lab(result: Result, *, brief: bool, terse: bool) -> tuple[list[Block], list[Section]]:
    leading = _leading(result)
    summary = [*machines.side_by_side(result), Notes(conditions(leading, terse=terse))]
    if brief:
        focused = replace(result, cases=leading)
        summary += [*studies.interference(focused).blocks, *samples.summary(focused)]
        return summary, [studies.profile(focused, brief=True), studies.compared(result)]
    matrix = studies.matrix(result)  # The summary has it already, by machine.
    return summary, [part for part in _details(result, leading) if part != matrix]


def _brief(result: Result, leading: list[CaseResult], *, terse: bool) -> tuple[list[Block], list[Section]]:
    focused = replace(result, cases=leading)
    if matrix := studies.matrix(result).blocks:
        summary = [*matrix, Notes(conditions(leading, terse=terse))]
    elif result.verdict == "refused" and not any(session.load_s for _, _, session in sessions(result)):
        summary = []
    else:
        summary = overview(leading, terse=terse)
    summary += [*steps.summary(leading), *studies.interference(focused).blocks]
    if not shipping.matrix_cases(result):  # Its own table has these figures.
        summary += accuracy.agreement(focused, brief=True).blocks
    summary += samples.summary(result)
    return summary, [
        accuracy.layers(result, brief=True),
        studies.profile(focused, brief=True),
        studies.compared(result),
    ]


def _details(result: Result, leading: list[CaseResult]) -> list[Section]:
    from orchestra._report.content import measurements  # A screen shows no charts, so it starts without them.

    return [
        studies.compared(result),
        samples.details(result),
        placement(result),
        sections.outputs(result),
        accuracy.agreement(result),
        accuracy.layers(result),
        measurements.latency(result, leading),
        steps.details(result.cases, leading),
        measurements.rates(result),
        studies.matrix(result),
        studies.interference(result),
        studies.profile(result),
        measurements.soak(result),
    ]


def _title(result: Result) -> str:
    sources = (result.comparison.b, result.comparison.a) if result.comparison else (result.source,)
    # Windows paths split at either kind of slash.
    return " against ".join(PureWindowsPath(source).name or source for source in sources) or "Orchestra"


def _stand_ins(result: Result, announcements: set[Finding], shown: Collection[Finding]) -> list[Remark]:
    """A stand-in's finding says why the device is absent. A result that lacks it still names the stand-in."""
    if announcements:
        others = set(phrases.all_findings(result)) - announcements
        return findings.remarks(result, {*shown, *others})
    texts = (
        f"{name} {stand_in(session)}"
        for case in result.cases
        for name, session in case.sessions.items()
        if session.stand_in
    )
    return [Remark("warning", text) for text in dict.fromkeys(texts)]


def _judgements(result: Result, with_passes: Sequence[CaseResult]) -> Remarks:
    """Give what did not pass, and then the passes of the comparison and of these cases."""
    named = {case.id for case in with_passes}
    found = [Remark(each.verdict, each.text) for each in judgements.of_comparison(result)]
    subjects: dict[tuple[str, Mark, str], list[str]] = {}
    for case in result.cases:
        for check in judgements.of_case(case):
            if check.verdict != "pass" or case.id in named:
                subjects.setdefault((case.id, check.verdict, check.evidence), []).append(check.subject)
    for (case_id, verdict, evidence), names in subjects.items():
        found.append(Remark(verdict, prefixed(case_id, ", ".join(names), evidence)))
    # Most warnings leave the verdict alone, so the reader is told which ones did not.
    codes = dict.fromkeys(each.code for each in phrases.all_findings(result) if each.effect == "inconclusive")
    if codes and result.verdict == "inconclusive" and not conformance.is_suite(result):
        warnings = "warning" if len(codes) == 1 else "warnings"
        found.append(Remark("inconclusive", f"because of the {warnings} {', '.join(codes)}"))
    return Remarks(sorted(found, key=lambda each: each.verdict == "pass"))


def _conclusions(result: Result, suite: bool, cases: list[CaseResult]) -> Notes:
    if suite:
        return Notes(conformance.totals(result))
    return Notes(studies.conclusions(replace(result, cases=cases)) + shipping.closest_sentences(result))
