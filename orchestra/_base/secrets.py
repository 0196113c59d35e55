"""Keeping secrets out of what is printed and stored."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote

MASK = "***"
_SHORTEST_SOUGHT_IN_TEXT = 6  # A shorter secret would blank out parts of ordinary words and paths.
_SETTINGS = {"options", "session_config", "run_config", "settings"}
"""Tables whose values may be secrets, however short."""
_ERRORS = {"errors", "failures"}
"""Tables whose keys are the runtime's messages."""
_STRUCTURE = {
    *("event", "case", "session", "id", "label", "command", "folder", "provider", "device", "require"),
    *("verdict", "severity", "code", "kind", "outcome", "precision", "arrivals", "metric", "per"),
}
"""Fields that programs act on. None comes from a secret, so one that equals a secret does so by chance."""
_SHORTEST_CUT = 8
"""How much of a secret must stand before an ellipsis to be known for one that a message has cut short."""
_ELLIPSIS = re.compile(r"\.\.\.|…")
_SECRET_WORD = re.compile(
    r"(keys?|token|secrets?|passwords?|passwd|passphrase|licen[cs]es?|credentials?)\d*(?![a-z])"
)
_ORDINARY_WORDS = re.compile(
    r"(?<![a-z])(cache_?key|key_(cache|value|size|length|bits)"
    r"|(max|min|num|per|first|next|new|bos|eos|pad|unk|start|stop)_token"
    r"|token_(count|ids?|limit|length|len|size|type|budget))(?![a-z])"
)
_SWITCHES = ("", "0", "1", "true", "false")


def named_as_secret(name: str, value: object = MASK) -> bool:
    """Say whether a setting is a secret by its name: `apiKey` is, and `max_tokens` or `cache_key` is not."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|\W", "_", name).lower()
    return bool(_SECRET_WORD.search(_ORDINARY_WORDS.sub("", words))) and str(value).lower() not in _SWITCHES


def mask_after_name(line: str) -> str:
    """Mask text that does not parse from a secret's name on, since nothing tells where its value ends."""
    for match in re.finditer(r"""([\w-]+)["']?\s*[=:|\s]\s*""", line):
        if named_as_secret(match[1]):
            return line[: match.end()] + MASK
    return line


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._forms: set[str] = set()
        self._in_text: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, value: str) -> None:
        if value and value not in self._values:
            self._values.add(value)
            self._forms |= _forms(value)
            longest_first = sorted(self._forms, key=len, reverse=True)  # One may hold another.
            self._in_text = re.compile("|".join(map(_pattern, longest_first)) or "(?!)")

    def hidden_in(self, setting: str) -> bool:
        return self._setting(setting) != setting

    def mask_text(self, text: str) -> str:
        if self._in_text is None:
            return text
        text = self._in_text.sub(MASK, text)
        for end in reversed([match.start() for match in _ELLIPSIS.finditer(text)]):
            if length := max((_cut_length(form, text, end) for form in self._forms), default=0):
                text = text[: end - length] + MASK + text[end:]
        return text

    def mask(self, data: Any) -> Any:
        """Give a JSON value with every secret replaced."""
        return self._mask(data, "") if self._values else data

    def _mask(self, data: Any, table: str) -> Any:
        if isinstance(data, str):
            return self._setting(data) if table in _SETTINGS else self.mask_text(data)
        if isinstance(data, list):
            return [self._mask(item, table) for item in data]
        if not isinstance(data, dict):
            return data
        if table in _ERRORS:
            return {self.mask_text(key): self._mask(item, table) for key, item in data.items()}
        if table in _SETTINGS:
            return {key: self._mask(item, table) for key, item in data.items()}
        if table == "sessions":  # Its keys are the user's names, whatever they look like.
            return {name: self._mask(item, "") for name, item in data.items()}
        return {key: item if key in _STRUCTURE else self._mask(item, key) for key, item in data.items()}

    def _setting(self, value: str) -> str:
        return MASK if value in self._values else self.mask_text(value)


def _forms(secret: str) -> set[str]:
    """Give what a message or a log may make of a secret: its lines, its spaces closed up, and escapes."""
    forms = {secret, secret.strip(), " ".join(secret.split()), *map(str.strip, secret.splitlines())}
    forms |= {quote(form, safe="", errors="replace") for form in forms}
    for _ in range(2):  # A message that quotes a value is often quoted in turn.
        for form in list(forms):
            quoted = (json.dumps(form), json.dumps(form, ensure_ascii=False), repr(form), ascii(form))
            forms.update(each[1:-1] for each in quoted)
    return forms - {""}


def _cut_length(secret: str, text: str, end: int) -> int:
    """Give the length of the start of `secret` that ends at `end`, or 0."""
    start = text.find(secret[:_SHORTEST_CUT], max(0, end - len(secret)), end)
    if start >= 0 and len(secret) > _SHORTEST_CUT and secret.startswith(text[start:end]):
        return end - start
    return 0


def _pattern(secret: str) -> str:
    """Seek a short secret only where it stands alone between quotes."""
    if len(secret) >= _SHORTEST_SOUGHT_IN_TEXT:
        return re.escape(secret)
    return rf"(?<=[\"']){re.escape(secret)}(?=[\"'])"
