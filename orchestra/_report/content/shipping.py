"""The sentences and tables, shared by every format, for a matrix, interference and profiles."""

from __future__ import annotations

from orchestra._config.matrix import spelt
from orchestra._judge.layers import decibels
from orchestra._report.content import accuracy, phrases
from orchestra._report.document import Cell, Notes, Table, VerdictCell
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import Profile, SessionResult

METRIC_TITLES = {
    "highest_rate_per_s": "highest rate",
    "p50_s": "p50",
    "throughput_per_s": "throughput",
}


def matrix_cases(result: Result) -> list[CaseResult]:
    """Best first; those with no rank follow in the order they ran. Empty without a matrix."""
    scores = result.ranking.scores if result.ranking else {}
    sign = 1 if result.ranking and result.ranking.metric == "p50_s" else -1
    cases = [case for case in result.cases if case.settings and not case.alone]
    return sorted(cases, key=lambda case: (case.rank is None, sign * scores.get(case.id, 0.0)))


def _tied(result: Result, case: CaseResult) -> bool:
    return case.rank is not None and sum(other.rank == case.rank for other in result.cases) > 1


def _rank(result: Result, case: CaseResult) -> str:
    if case.rank is None:
        return phrases.NONE
    return f"{case.rank}=" if _tied(result, case) else str(case.rank)


def matrix_table(result: Result) -> Table:
    """A row for each session of each case. Columns that would say nothing are left out."""
    cases = matrix_cases(result)
    keys = list(dict.fromkeys(key for case in cases for key in case.settings))
    unranked = result.ranking.unranked if result.ranking else {}
    header = ["rank", *keys, "session", "ran on", "outputs", *accuracy.AGREEMENT]
    header += ["p50", "p99", "requests/s", "holds/s", "verdict"]
    rows: list[list[Cell]] = []
    for case in cases:
        lead = [_rank(result, case), *(spelt(case.settings.get(key, "")) for key in keys)]
        reason = unranked.get(case.id, "") if case.verdict == "pass" else ""
        verdict: Cell = f"{case.verdict}, {reason}" if reason else VerdictCell(case.verdict)
        for cells in [_cells(*item) for item in case.sessions.items()] or [[phrases.NONE] * 10]:
            rows.append([*lead, *cells, verdict])
            lead, verdict = [""] * len(lead), ""
    fixed = range(1, 1 + len(keys))
    columns = [
        index
        for index, title in enumerate(header)
        if index in fixed or _says_something(title, {row[index] for row in rows} - {"", phrases.NONE})
    ]
    return Table([header[i] for i in columns], [[row[i] for i in columns] for row in rows])


def matrix_legend(result: Result) -> Notes:
    cases = matrix_cases(result)
    lines = []
    if any(_tied(result, case) for case in cases):
        lines.append("= tied")
    if any({"p50", "p99"} & set(each.too_few_samples) for case in cases for each in case.sessions.values()):
        lines.append(phrases.THIN_NOTE)
    return Notes(lines)


def _says_something(title: str, cells: set[Cell]) -> bool:
    return len(cells) > 1 if title == "session" else bool(cells)


def _cells(name: str, session: SessionResult) -> list[str]:
    return [
        name,
        phrases.ran_on(session),
        phrases.outputs(session.verify),
        *accuracy.agreement_cells(list(session.verify.outputs.values())),
        phrases.latency(session, "p50"),
        phrases.latency(session, "p99"),
        phrases.rate(session.throughput_per_s),
        phrases.rate(session.pacing.highest_rate_per_s if session.pacing else None),
    ]


def ranking_sentences(result: Result) -> list[str]:
    if not (ranking := result.ranking):
        return []
    if not ranking.winners:
        return ["No case is ranked: none passed, with verified outputs, on the provider that it asked for."]
    best, *tied = ranking.winners
    score = ranking.scores[best]
    figure = phrases.duration(score) if ranking.metric == "p50_s" else f"{phrases.rate(score)}/s"
    sentences = [f"Best by {METRIC_TITLES[ranking.metric]}: {best} ({figure})."]
    if tied:
        sentences.append(f"Tied with it, too close to tell apart: {'; '.join(tied)}.")
    if files := [name for name in (ranking.config, ranking.python) if name]:
        sentences.append(f"Its settings are in {' and '.join(files)}.")
    return sentences


def closest_sentences(result: Result) -> list[str]:
    """Order the cases of a matrix by how close each comes to the session that it is checked against."""
    closeness: dict[str, float] = {}
    for case in matrix_cases(result):
        checks = (check for each in case.sessions.values() for check in each.verify.outputs.values())
        if figures := [check.snr_db for check in checks if check.snr_db is not None]:
            closeness[case.id] = min(figures)
    if len(set(closeness.values())) < 2:
        return []
    order = [f"{case} ({decibels(closeness[case])})" for case in sorted(closeness, key=closeness.__getitem__)]
    return [f"Closest to the reference first: {phrases.listed(order[::-1], '; ')}."]


def interference_table(case: CaseResult) -> Table:
    rows = [
        [
            name,
            phrases.duration(found.alone_p50_s),
            phrases.duration(found.together_p50_s),
            _times(found.slowdown),
            " to ".join(map(_times, found.slowdown_interval or ())) or "run too short",
            _times(found.throughput_ratio),
        ]
        for name, session in case.sessions.items()
        if (found := session.interference)
    ]
    return Table(
        ["session", "p50 alone", "p50 together", "slowdown", "interval", "throughput"], rows, case.id
    )


def interference_sentences(case: CaseResult) -> list[str]:
    sentences = []
    for name, session in case.sessions.items():
        if not (found := session.interference):
            continue
        bounds = found.slowdown_interval
        if not bounds:
            claim = "ran too briefly to tell whether company slows it"
        elif bounds[0] > 1:
            claim = f"takes {found.slowdown:.2f} times as long in company"
        elif bounds[1] < 1:
            claim = "was faster in company, so the host's speed probably changed between the runs"
        else:
            claim = "shows no slowdown beyond the noise"
        alone, together = phrases.duration(found.alone_p50_s), phrases.duration(found.together_p50_s)
        sentences.append(f"{name} {claim}: p50 {alone} alone, {together} together.")
    return sentences


def _times(ratio: float | None) -> str:
    return phrases.NONE if ratio is None else f"{ratio:.2f}x"


def profile_table(name: str, profile: Profile, limit: int) -> Table:
    rows = [
        [
            cost.operator,
            cost.provider.removesuffix("ExecutionProvider"),
            phrases.duration(cost.seconds / profile.requests),
            f"{cost.share:.1%}",
            f"{cost.calls / profile.requests:.4g}",
        ]
        for cost in profile.operators[:limit]
    ]
    return Table(["operator", "provider", "time/request", "share", "calls/request"], rows, name)


def profile_sentences(name: str, profile: Profile, limit: int = 8) -> list[str]:
    sentences = [f"{name}: profiled over {profile.requests:,} requests; the trace is {profile.trace}."]
    if nodes := profile.cpu_nodes:
        listed = phrases.listed([f"{node.name} ({node.operator})" for node in nodes], limit=limit)
        share = sum(node.share for node in nodes)
        sentences.append(f"Left on the CPU, with {share:.1%} of the time: {listed}.")
    return sentences
