"""The verdicts, their order and their exit statuses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeVar

from orchestra._base.findings import Verdict

Judgement = Literal["pass", "fail", "inconclusive"]
"""What a check can find."""
OptionalJudgement = Literal["pass", "fail", "inconclusive", "skipped"]

V = TypeVar("V", bound=Verdict)

EXIT_CODES: dict[Verdict, int] = {
    "crashed": 3,
    "refused": 2,
    "fail": 1,
    "interrupted": 130,
    "inconclusive": 4,
    "pass": 0,
}
"""In order of precedence."""


def worst(verdicts: Iterable[V]) -> V | Literal["pass"]:
    return min(verdicts, key=list(EXIT_CODES).index, default="pass")
