"""Folding many checks of an output into one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

from orchestra._result.outputs import OutputCheck
from orchestra._result.verdicts import worst
from orchestra.plugin import Precision


def combine(checks: Iterable[OutputCheck]) -> OutputCheck:
    """The first check with the worst verdict, or the least exact pass, with the worst figures of all."""
    found = list(checks)
    verdict = worst(check.verdict for check in found)
    alike = [check for check in found if check.verdict == verdict] or [OutputCheck(verdict=verdict)]
    lead = max(alike, key=lambda check: check.max_abs_error or 0.0) if verdict == "pass" else alike[0]

    def figures(name: str) -> list[float]:
        return [value for check in found if (value := getattr(check, name)) is not None]

    unbounded = lead.verdict == "fail" and lead.max_abs_error is None
    return replace(
        lead,
        caveat=next((check.caveat for check in found if check.caveat), ""),
        max_abs_error=None if unbounded else max(figures("max_abs_error"), default=None),
        max_rel_error=max(figures("max_rel_error"), default=None),
        cosine=min(figures("cosine"), default=None),
        rms_limit=max(figures("rms_limit"), default=None) if verdict == "pass" else lead.rms_limit,
    )


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=get_args(Precision).index)
