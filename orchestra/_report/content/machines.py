"""A lab's run, by machine. Figures from unlike machines stand side by side, and are never pooled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestra._base.units import format_size
from orchestra._config.matrix import spelt
from orchestra._report.content import phrases, shipping
from orchestra._report.content.labels import prefixed
from orchestra._report.document import Block, Cell, Notes, Section, Table, VerdictCell, section
from orchestra._result.run import CaseResult, Result
from orchestra._result.verdicts import worst

_UNLIKE = "The machines are not alike, so a difference between their figures may be the host's."
_ALWAYS = ("machine", "verdict")


def by_machine(result: Result) -> dict[str, list[CaseResult]]:
    groups: dict[str, list[CaseResult]] = {}
    for case in result.cases:
        if case.machine is not None and not case.alone:
            groups.setdefault(case.machine, []).append(case)
    return dict(sorted(groups.items()))


def by_peers(result: Result) -> dict[str, Result]:
    """Split a run into the parts whose figures belong together. A run outside a lab is one part."""
    groups: dict[str, list[CaseResult]] = {}
    for case in result.cases:
        groups.setdefault(", ".join(case.peers or ()), []).append(case)
    if len(groups) < 2:
        return {next(iter(groups), ""): result}
    return {name: replace(result, cases=cases) for name, cases in sorted(groups.items())}


def described(host: Mapping[str, Any] | None) -> str:
    if not host:
        return phrases.NONE
    return (
        f"{host.get('system')} {host.get('machine')}, {host.get('cores')} cores, Python {host.get('python')}"
    )


def side_by_side(result: Result) -> list[Block]:
    """Give a row for each session on each machine, without the columns that would say nothing."""
    cases = [case for case in result.cases if not case.alone]
    if result.ranking or result.rankings:
        cases = sorted(
            shipping.matrix_cases(result), key=lambda c: (c.peers is None, c.peers, c.rank is None, c.rank)
        )
    keys = list(dict.fromkeys(key for case in cases for key in case.settings))
    header = ["machine", "rank", *keys, "side", "session", "verdict", "ran on", "nodes", "outputs"]
    header += ["p50", "p99", "requests/s", "holds/s"]
    rows: list[list[Cell]] = []
    for case in cases:
        tied = sum((each.rank, each.peers) == (case.rank, case.peers) for each in cases) > 1
        lead = [
            case.machine or phrases.NONE,
            f"{case.rank}{'=' if tied else ''}" if case.rank else phrases.NONE,
        ]
        lead += [*(spelt(case.settings.get(key, "")) for key in keys), case.id if result.comparison else ""]
        # Beside a first share that failed on all the samples, a pass would blame that one's machine.
        verdict: Cell = "as above" if case.share and case.verdict == "pass" else VerdictCell(case.verdict)
        for name, session in case.sessions.items():
            highest = session.pacing.highest_rate_per_s if session.pacing else None
            placed = [phrases.ran_on(session), phrases.placed(session), phrases.outputs(session.verify)]
            speed = [phrases.latency(session, "p50"), phrases.latency(session, "p99")]
            speed += [phrases.rate(session.throughput_per_s), phrases.rate(highest)]
            if session.simulated and session.latency_s:  # Its figures would be read as the device's.
                speed = ["simulated"] * 3 + [phrases.NONE]
            rows.append([*lead, name, verdict, *placed, *speed])
        if not case.sessions:
            rows.append([*lead, "", VerdictCell(case.verdict), *[phrases.NONE] * 7])
    columns = [i for i, title in enumerate(header) if _says_something(title, [row[i] for row in rows])]
    return [Table([header[i] for i in columns], [[row[i] for i in columns] for row in rows]), _legend(cases)]


def _says_something(title: str, cells: Sequence[Cell]) -> bool:
    distinct = set(cells) - {"", phrases.NONE}
    return title in _ALWAYS or len(distinct) > (1 if title == "session" else 0)


def _legend(cases: Sequence[CaseResult]) -> Notes:
    sessions = [session for case in cases for session in case.sessions.values()]
    lines = []
    if any(case.rank for case in cases):
        apart = len({tuple(case.peers) for case in cases if case.peers}) > 1
        lines.append(
            "Each machine's cases are ranked apart from those of unlike machines; = is a tie."
            if apart
            else "= tied"
        )
    if len({described(case.host) + str(case.host.get("cpu")) for case in cases if case.host}) > 1:
        lines += [_UNLIKE] if any(session.latency_s for session in sessions) else []
    if any({"p50", "p99"} & set(session.too_few_samples) for session in sessions):
        lines.append(phrases.THIN_NOTE)
    return Notes(lines)


def ranking_sentences(result: Result) -> list[str]:
    return [
        prefixed(among, sentence)
        for among, ranking in result.rankings.items()
        for sentence in shipping.ranking_sentences(replace(result, ranking=ranking))
    ]


def hosts(result: Result) -> Section:
    rows: list[list[Cell]] = []
    for name, cases in by_machine(result).items():
        host = cases[0].host or {}
        versions = {
            f"{k} {v}": None for c in cases for s in c.sessions.values() for k, v in s.versions.items()
        }
        memory = format_size(host["memory_bytes"]) if host.get("memory_bytes") else phrases.NONE
        verdict = VerdictCell(worst(case.verdict for case in cases))
        facts = [described(host), str(host.get("cpu") or phrases.NONE), memory, "\n".join(versions)]
        rows.append([name, verdict, f"{len(cases):,}", *facts])
    return section(
        "Machines", Table(["machine", "verdict", "cases", "host", "processor", "memory", "versions"], rows)
    )
