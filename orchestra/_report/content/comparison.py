"""A comparison in words and table rows, for every report format."""

from __future__ import annotations

from orchestra._report.content import phrases
from orchestra._report.document import TableRow, VerdictCell
from orchestra._result.comparison import Comparison, SessionComparison

HEADER = ("session", "A p50", "B p50", "B/A", "95% interval", "verdict")


def rows(comparison: Comparison) -> list[TableRow]:
    return [
        [
            name(session),
            phrases.duration(session.a_p50_s),
            phrases.duration(session.b_p50_s),
            phrases.NONE if session.ratio is None else f"{session.ratio:.3f}",
            " to ".join(f"{bound:.3f}" for bound in session.interval or ()) or phrases.NONE,
            VerdictCell(session.verdict),
        ]
        for session in comparison.sessions
    ]


def name(session: SessionComparison) -> str:
    return session.a if session.a == session.b else f"{session.a} / {session.b}"


def notes(comparison: Comparison) -> list[str]:
    """What the sides are, and how they were measured."""
    found = [
        f"{side} is {source} (a stored run)" if side in comparison.stored else f"{side} is {source}"
        for side, source in (("A", comparison.a), ("B", comparison.b))
    ]
    if rounds := comparison.rounds:
        how = ", both sides loaded and taking short turns" if comparison.loaded_together else ""
        if not (how or comparison.stored):
            how = ", one side loaded at a time"
        took = phrases.duration(comparison.elapsed_s)
        found.append(f"{phrases.counted(rounds, 'round')} in fresh workers{how}; {took} in all")
    return found


def evidence(session: SessionComparison, comparison: Comparison) -> str:
    if session.ratio is None or session.interval is None:
        return session.reason
    low, high = (f"{bound - 1:+.1%}" for bound in session.interval)
    limit = f"the {comparison.max_slowdown * 100:g}% allowed"
    more = "Longer runs" if comparison.stored else "A longer --max-duration or a quieter host"
    ending = {"pass": f"within {limit}", "fail": f"more than {limit}"}.get(
        session.verdict, f"which may or may not be within {limit}. {more} may settle it"
    )
    return f"B's median latency is {session.ratio - 1:+.1%} on A's ({low} to {high}), {ending}"
