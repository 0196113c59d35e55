"""The verdicts, their order and their exit statuses."""

from __future__ import annotations

from collections.abc import Iterable

EXIT_CODES = {"crashed": 3, "refused": 2, "fail": 1, "interrupted": 130, "inconclusive": 4, "pass": 0}
"""In order of precedence."""


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=list(EXIT_CODES).index, default="pass")
