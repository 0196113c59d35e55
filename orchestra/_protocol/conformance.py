"""A case in a tree of ONNX tests, and how it can end."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._base.findings import Verdict

OUTCOMES: dict[str, Verdict] = {
    "match": "pass",
    "differs": "fail",
    "inconclusive": "inconclusive",
    "unsupported": "fail",
    "not_offloaded": "fail",
    "error": "fail",
    "crashed": "crashed",
}
"""Each outcome's verdict, unless the case is a known failure."""


@dataclass(frozen=True, kw_only=True)
class CaseFiles:
    id: str
    """The folder's path from the root of the tree."""
    model: str
    data: tuple[str, ...]
