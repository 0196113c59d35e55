"""Keeping secrets out of what is printed and stored."""

from __future__ import annotations

import re
from typing import Any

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


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._in_text: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, value: str) -> None:
        if value and value not in self._values:
            self._values.add(value)
            longest_first = sorted(self._values, key=len, reverse=True)  # One may hold another.
            self._in_text = re.compile("|".join(map(_pattern, longest_first)))

    def hidden_in(self, setting: str) -> bool:
        return self._setting(setting) != setting

    def mask_text(self, text: str) -> str:
        return self._in_text.sub(MASK, text) if self._in_text else text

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


def _pattern(secret: str) -> str:
    """Seek a short secret only where it stands alone between quotes."""
    if len(secret) >= _SHORTEST_SOUGHT_IN_TEXT:
        return re.escape(secret)
    return rf"(?<=[\"']){re.escape(secret)}(?=[\"'])"
