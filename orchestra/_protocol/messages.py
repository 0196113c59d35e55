"""The lines on a child's pipes: a command goes in, and messages come out."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Literal

from orchestra._base.codec import decode, to_json
from orchestra._base.findings import Verdict
from orchestra.plugin import Finding

PROTOCOL = 1


@dataclass(frozen=True)
class Stop:
    """End the window. It is the one order that a busy child acts on, and it has no answer."""

    abort: bool
    """Also cut short the requests that the runtime lets us."""


@dataclass(frozen=True)
class Hello:
    pid: int


@dataclass(frozen=True)
class Phase:
    name: str
    session: str
    limit: Literal["load", "request"]


@dataclass(frozen=True)
class Item:
    value: Any


@dataclass(frozen=True)
class Done:
    value: Any


@dataclass(frozen=True)
class Failed:
    verdict: Verdict
    findings: tuple[Finding, ...]


Message = Hello | Phase | Item | Done | Failed

_MESSAGES: dict[str, type[Message]] = {kind.__name__: kind for kind in (Hello, Phase, Item, Done, Failed)}
_START = b'{"protocol": %d,' % PROTOCOL


def to_line(value: object) -> bytes:
    document = {"protocol": PROTOCOL, "kind": type(value).__name__, "with": value}
    return f"{to_json(document)}\n".encode()


def read_message(line: bytes) -> Message | None:
    """Give None for a line that something else printed."""
    if not line.startswith(_START):
        return None
    try:
        document = json.loads(line)
        return decode(_MESSAGES[document["kind"]], document["with"])
    except (ValueError, KeyError, TypeError):
        return None
