"""A test of a suite, and how it can end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orchestra._base.findings import Verdict

ONNX_SUITE, OPERATORS_SUITE = "builtin:onnx", "builtin:operators"
BUILTIN_SUITES = (ONNX_SUITE, OPERATORS_SUITE)

OUTCOMES: dict[str, Verdict] = {
    "match": "pass",
    "declined": "pass",
    "differs": "fail",
    "inconclusive": "inconclusive",
    "unsupported": "fail",
    "not_offloaded": "fail",
    "error": "fail",
    "crashed": "crashed",
    "cpu_fails_too": "pass",
    "unspecified": "pass",
    "disputed": "pass",
}
"""Each outcome's verdict, unless the test is a known failure."""
DECLINED = ("declined", "not_offloaded")
FAULTS = ("differs", "unsupported", "error", "crashed")


@dataclass(frozen=True, kw_only=True)
class CaseFiles:
    id: str
    """The folder's path from the root of the tree."""
    model: str
    data: tuple[str, ...]
    """Empty for a model that is checked on generated inputs."""
    rtol: float | None = None
    atol: float | None = None
    """The limits that ONNX gives the test, where they are wider than ours."""
    unspecified: str = ""
    """Why the specification does not define the answer, if it does not."""
    disputed: str = ""
    """How `onnx.reference` contradicts the recorded answer, if it does."""


def selects(only: Sequence[str], test_id: str, operators: Iterable[str]) -> bool:
    """Say whether a glob of `--only` names the test, or an operator in it. With no glob, all are selected."""
    return not only or any(fnmatchcase(name, glob) for name in (test_id, *operators) for glob in only)
