"""Bytes to text, for what a user saved or a child printed. Tensor strings are data, and never come here."""

from __future__ import annotations

import re
from typing import NamedTuple

from orchestra.plugin import Finding

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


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


def decode(data: bytes) -> Decoded | None:
    """Follow a byte-order mark, or else read UTF-8, or else Windows-1252. Give None if none of them fits."""
    from charset_normalizer import from_bytes  # It takes 11 ms, and many commands read no text.

    # With no sample to judge as prose, the library takes the first encoding that fits, and guesses nothing.
    match = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    return None if match is None else Decoded(str(match), match.encoding)


def decode_file(data: bytes) -> Decoded | None:
    """Give None for binary data too."""
    decoded = decode(data)
    if decoded is None or re.search(r"[\x00-\x08]", decoded.text):
        return None
    # Some Windows tools end a file with Ctrl-Z, or give it a second byte-order mark.
    return decoded._replace(text=decoded.text.removesuffix("\x1a").lstrip("\ufeff"))


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from reading a cell of a CSV file as a formula."""
    starts = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
    return f"'{text}" if text.lstrip().startswith(starts) else text
