"""How a session's outputs stand, over all the answers that have been judged."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from orchestra._judge.checks import combine
from orchestra._result.outputs import OutputCheck
from orchestra._stats.shares import rows_to_show, shows_share


class OutputTotals:
    """Most limits hold for each answer. `top1` and `kl` hold over the data, so they wait for every input."""

    def __init__(self, feeds: int) -> None:
        self.uninformative: dict[str, str] = {}
        """Why each of these outputs cannot pass."""
        self._feeds = feeds
        self._combined: dict[str, OutputCheck] = {}
        self._by_feed: dict[str, dict[int, OutputCheck]] = {}

    def add(
        self, feed: int | None, checks: Mapping[str, OutputCheck], stored: Mapping[str, OutputCheck]
    ) -> None:
        """`feed` is None for inputs outside the data. A resumed run starts from what it `stored`."""
        self._combined = self._combined or dict(stored)
        for name, check in checks.items():
            self._combined[name] = combine(
                [self._combined[name], check] if name in self._combined else [check]
            )
            limited = check.min_top1 is not None or check.max_kl is not None
            if feed is not None and (limited or check.rows or check.variance is not None):
                by_feed = self._by_feed.setdefault(name, {})
                by_feed[feed] = max(by_feed.get(feed, check), check, key=_badness)

    def outputs(self) -> dict[str, OutputCheck]:
        return {name: self._total(name, check) for name, check in self._combined.items()}

    def _total(self, name: str, check: OutputCheck) -> OutputCheck:
        if each := list(self._by_feed.get(name, {}).values()):
            check = _over_the_data(check, each)
            if check.verdict != "fail":
                check = _limited(check, complete=len(each) >= self._feeds)
        if check.verdict == "pass" and name in self.uninformative:
            return replace(check, verdict="inconclusive", reason=self.uninformative[name])
        return check


def _badness(check: OutputCheck) -> tuple[float, float, float]:
    return -(check.top1 or 0.0), check.kl or 0.0, check.rms_error or 0.0


def _over_the_data(check: OutputCheck, each: list[OutputCheck]) -> OutputCheck:
    def mean(name: str) -> float | None:
        pairs = [(value, one.rows or 0) for one in each if (value := getattr(one, name)) is not None]
        return math.fsum(v * rows for v, rows in pairs) / sum(rows for _, rows in pairs) if pairs else None

    powers = [(one.variance, one.rms_error**2) for one in each if one.variance and one.rms_error is not None]
    variance, error = (fmean(side) for side in zip(*powers, strict=True)) if powers else (None, None)
    return replace(
        check,
        rows=sum(one.rows or 0 for one in each) or None,
        top1=mean("top1"),
        kl=mean("kl"),
        variance=variance,
        snr_db=10 * math.log10(variance / error) if variance and error else None,
    )


def _limited(check: OutputCheck, *, complete: bool) -> OutputCheck:
    limits = {"top1": (check.min_top1, check.top1), "kl": (check.max_kl, check.kl)}
    if not (given := {key: figure for key, (limit, figure) in limits.items() if limit is not None}):
        return check
    if check.verdict == "inconclusive":
        return check
    if lacking := [key for key, figure in given.items() if figure is None]:
        reason = f"it has no class scores for `{lacking[0]}` to limit"
        return replace(
            check, verdict="inconclusive", reason=reason, remedy="Limit it another way: verify.cosine = 0.99"
        )
    if not complete:
        return replace(check, verdict="inconclusive", reason="not every set of inputs has been answered")
    misses = []
    if check.min_top1 is not None and check.top1 is not None and check.top1 < check.min_top1 - 1e-12:
        misses.append(f"its top-1 agreement is {100 * check.top1:.4g}%, under {100 * check.min_top1:g}%")
    if check.max_kl is not None and check.kl is not None and check.kl > check.max_kl:
        misses.append(f"its KL divergence is {check.kl:.3g}, over {check.max_kl:g}")
    if misses:
        reason = f"is not close enough over {_rows(check.rows or 0)}: {', and '.join(misses)}"
        return replace(check, verdict="fail", reason=reason)
    return _unless_too_few_rows(check)


def _unless_too_few_rows(check: OutputCheck) -> OutputCheck:
    """No count of rows could show a limit of 100%, so that is taken to be about these rows alone."""
    rows, limit = check.rows, check.min_top1
    if not (rows and limit and check.top1) or limit == 1:
        return check
    misses = round(rows * (1 - check.top1))
    if shows_share(rows, misses, limit):
        return check
    reason = (
        f"it agrees on {rows - misses:,} of {_rows(rows)}, "
        f"which is too few to show a top-1 agreement of {100 * limit:g}% (95% confidence)"
    )
    remedy = "It lies too near the limit for more rows to tell. Set a lower verify.top1"
    if needed := rows_to_show(misses / rows, limit):
        remedy = f'At this rate it takes about {needed:,} rows: data = "FOLDER"'
    return replace(check, verdict="inconclusive", reason=reason, remedy=remedy)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
