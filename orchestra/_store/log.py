"""The run's log: Orchestra's own lines and whatever its children print, capped in size."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import structlog
from structlog.typing import EventDict

from orchestra._base.secrets import Secrets
from orchestra._store.folder import RunFolder
from orchestra.plugin import Finding, LogLine

_MOST_BYTES = 20 * 2**20
_MOST_DISTINCT_LINES = 2000
_REPEATS_WRITTEN = 3
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_RUNTIME_LINE = re.compile(r"[\d\-]+ [\d:.]+ \[([VIWEF]):onnxruntime:[^\]]*\] ?(.*)")
_ROUTINE = (
    "No registered plugin EP device found",  # Said of a built-in provider, which then loads.
    "Some nodes were not assigned to the preferred",  # The report says which.
    "Rerunning with verbose output",
)
_LEVELS: dict[str, Any] = {"V": "debug", "I": "info", "W": "warning", "E": "error", "F": "critical"}


def read_line(printed: str, secrets: Secrets) -> tuple[LogLine, str]:
    """Give a line without colours, the runtime's prefix or secrets, and say who printed it."""
    text = _COLOUR.sub("", printed).strip()
    match = _RUNTIME_LINE.match(text)
    letter, text, source = (match[1], match[2], "onnxruntime") if match else ("I", text, "output")
    # Masked now, since a secret that is cut short is no longer found.
    return LogLine(level=_LEVELS[letter], text=secrets.mask_text(text)), source


class RunLog:
    def __init__(self, folder: RunFolder, secrets: Secrets) -> None:
        self._secrets = secrets
        self._folder = folder
        self._written_bytes = 0
        self._unwritten = 0
        self._seen: Counter[str] = Counter()
        self.routine_warnings: tuple[str, ...] = _ROUTINE
        self._warnings = 0
        self._first_warning = ""
        self._logger = structlog.wrap_logger(
            structlog.ReturnLogger(),
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper("iso"),
                self._append,
            ],
            wrapper_class=structlog.make_filtering_bound_logger(0),
        )

    def is_notable(self, line: LogLine) -> bool:
        return line.level == "warning" and not line.text.startswith(self.routine_warnings)

    def captured(self, process: str, printed: str) -> str:
        """Log a line that a child printed, and give it back without colours or the runtime's prefix."""
        line, source = read_line(printed, self._secrets)
        if not (text := line.text):
            return ""
        if self.is_notable(line):
            self._warnings += 1
            self._first_warning = self._first_warning or text
        if text in self._seen or len(self._seen) < _MOST_DISTINCT_LINES:
            self._seen[text] += 1
        if self._seen[text] <= _REPEATS_WRITTEN:
            self.write(line.level, text, process=process, source=source)
        return text

    def take_findings(self) -> list[Finding]:
        """Providers mostly warn and carry on, so their warnings must not stay hidden in the log."""
        count, first = self._warnings, self._first_warning
        self._warnings, self._first_warning = 0, ""
        warnings = "1 warning" if count == 1 else f"{count} warnings"
        message = f"the runtime logged {warnings} (see log.jsonl), first: {first[:300]}"
        return [Finding(code="runtime_warning", severity="warning", message=message)] if count else []

    def close(self) -> None:
        unwritten, self._written_bytes = self._unwritten, 0
        for text, count in self._seen.items():
            if count > _REPEATS_WRITTEN:
                self.write("info", text, repeated=count)
        if unwritten:
            self.write("warning", "the log reached its size limit", lines_left_out=unwritten)

    def write(self, level: str, event: str, **fields: object) -> None:
        getattr(self._logger, level)(event, **fields)

    def _append(self, _logger: Any, _method: str, record: EventDict) -> str:
        if self._written_bytes < _MOST_BYTES:
            self._written_bytes += len(str(record))
            self._folder.append("log.jsonl", dict(record))
        else:
            self._unwritten += 1
        return ""
