"""A child's stderr as lines. On Windows the runtime writes UTF-16 to it, between other libraries' lines."""

from __future__ import annotations

import re

from orchestra._base.text import decode

# A line that starts as UTF-16 ends as it does, unless it goes on for too long to have been that.
_LINE = re.compile(rb"(?:([^\0\n]\0(?:..){0,4095}?)\n\0|(?![^\0\n]\0.{0,8190}\Z)([^\n]*)\n)", re.DOTALL)


def split_log(data: bytes) -> tuple[list[bytes], bytes]:
    """Give the whole lines, and what is left. In UTF-16 a newline's byte can be half of a letter."""
    lines, start = [], 0
    while match := _LINE.match(data, start):
        lines.append(match[1] or match[2] or b"")
        start = match.end()
    return lines, data[start:]


def decode_log_line(line: bytes) -> str:
    line = line.removeprefix(b"\0")  # The second half of the UTF-16 newline before it.
    if line[1:2] == b"\0":
        return line.decode("utf-16-le", "backslashreplace")
    decoded = decode(line)
    return decoded.text if decoded else repr(line)[2:-1]
