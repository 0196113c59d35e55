"""Bytes to text: `decode_file` for what a user saved, and `decode_log_line` for a child's stderr.

Tensor strings are data, and never come through here.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from orchestra.plugin import Finding

# Where the library finds that the bytes fit several encodings, a text without NULs wins, and then the
# lower rank. Its own `best()` reads valid UTF-8, such as a short file that holds "°C", as Windows-1252.
_FILE_RANKS = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1}
_FILE_RANKS |= {"utf_32_le": 2, "utf_32_be": 2, "utf_16_le": 3, "utf_16_be": 3}
_LOG_RANKS = {"utf_8": 0, "cp1252": 1, "utf_16_le": 2}
# A line that starts as UTF-16 ends as it does, unless it goes on for too long to have been that.
_LOG_LINE = re.compile(rb"(?:([^\0\n]\0(?:..){0,4095}?)\n\0|(?![^\0\n]\0.{0,8190}\Z)([^\n]*)\n)", re.DOTALL)


class Decoded(NamedTuple):
    text: str
    encoding: str

    def warnings(self, name: object) -> tuple[Finding, ...]:
        """Give what to tell the user about how the file called `name` was read."""
        if self.encoding != "cp1252":
            return ()
        message = f"{name} is not UTF-8, and was read as Windows-1252"
        hint = "Save it as UTF-8. If it is in another code page, its letters beyond ASCII were misread."
        return (Finding(code="not_utf8", severity="warning", message=message, hint=hint),)


def decode_file(data: bytes) -> Decoded | None:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252. Give None for anything else, and for binary data."""
    decoded = _decode(data, _FILE_RANKS)
    if decoded is None or _is_binary(decoded):
        return None
    # Some Windows tools end a file with Ctrl-Z, or give it a second byte-order mark.
    return decoded._replace(text=decoded.text.removesuffix("\x1a").lstrip("\ufeff"))


def split_log(data: bytes) -> tuple[list[bytes], bytes]:
    """Give a child's whole lines, and what is left. In UTF-16 a newline's byte can be half of a letter."""
    lines, start = [], 0
    while match := _LOG_LINE.match(data, start):
        lines.append(match[1] or match[2] or b"")
        start = match.end()
    return lines, data[start:]


def decode_log_line(line: bytes) -> str:
    """Read one line of a child's log. On Windows the runtime logs in UTF-16."""
    line = line.removeprefix(b"\0")  # The second half of the UTF-16 newline before it.
    decoded = _decode(line, _LOG_RANKS)
    return decoded.text if decoded else repr(line)[2:-1]


def _is_binary(decoded: Decoded) -> bool:
    # Nearly any bytes are valid as UTF-16 with no byte-order mark, but then they give no ASCII.
    if decoded.encoding in ("utf_16_le", "utf_16_be") and not re.search(r"[\n -~]", decoded.text):
        return True
    return bool(re.search(r"[\x00-\x08]", decoded.text))


def _decode(data: bytes, ranks: Mapping[str, int]) -> Decoded | None:
    from charset_normalizer import from_bytes  # It takes 11 ms, and many commands read no text.

    # Names and paths are not prose, so no text is turned down for looking odd.
    matches = from_bytes(data, cp_isolation=list(ranks), threshold=math.inf, preemptive_behaviour=False)
    texts = [Decoded(str(match), match.encoding) for first in matches for match in (first, *first.submatch)]
    return min(texts, key=lambda each: (each.text.count("\0"), ranks[each.encoding]), default=None)
