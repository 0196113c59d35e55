"""A result, or any other document, as JSON that people can read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_INDENTED_CASES = 200


def json_pieces(document: Mapping[str, Any], indent: int | None) -> Iterator[str]:
    """Give the text piece by piece. `json.dumps` holds ten times as much, which shows in a soak's memory.

    Very many cases get a line each, since Python writes indented JSON seven times more slowly.
    """
    cases = document.get("cases", ())
    if len(cases) <= _MOST_INDENTED_CASES:
        yield from json.JSONEncoder(indent=indent).iterencode(document)
        return
    yield "{\n"
    for key, value in document.items():
        if key != "cases":
            yield f"{json.dumps(key)}: {json.dumps(value)},\n"
    yield f'"cases": [\n{json.dumps(cases[0])}'
    for case in cases[1:]:
        yield f",\n{json.dumps(case)}"
    yield "\n]}"
