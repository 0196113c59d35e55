"""The verdicts, their order and their exit statuses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeVar

Verdict = Literal["pass", "fail", "inconclusive", "interrupted", "refused", "crashed"]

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
