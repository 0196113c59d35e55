"""The formats of a report. Each is imported only when asked for, since matplotlib is slow to load."""

from __future__ import annotations

import importlib
import json
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestra._result.run import Result
    from orchestra.plugin import Finding

NAMES = ("terminal", "json", "markdown", "html", "junit", "csv")
BY_EXTENSION = {
    ".txt": "terminal",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
    ".csv": "csv",
}


def render(result: Result, name: str) -> bytes:
    if name == "json":
        text = json.dumps(result.to_dict(), indent=2) + "\n"
    else:
        text = importlib.import_module(f"{__package__}.{name}").render(result)
    return text.encode("utf-8", "backslashreplace")


def show(
    result: Result, shown: Collection[Finding] = (), *, terse: bool = False, stderr: bool = False
) -> None:
    """Print the terminal's report. On a terminal, the findings that were `shown` are not repeated."""
    from orchestra._report import screen
    from orchestra._report.formats import terminal

    width = screen.terminal_width(stderr=stderr)
    screen.show(terminal.styled(result, shown if width else (), terse=terse, width=width), stderr=stderr)
