"""Keeping secrets out of what is printed and stored."""

from __future__ import annotations

from typing import Any

MASK = "***"
_SHORTEST_SOUGHT_IN_TEXT = 6  # A shorter secret would blank out parts of ordinary words and paths.


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, value: str) -> None:
        if value:
            self._values.add(value)

    def mask(self, data: Any) -> Any:
        """Give a JSON value with every secret replaced."""
        if not self._values:
            return data
        if isinstance(data, dict):
            return {key: self.mask(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self.mask(item) for item in data]
        if isinstance(data, str):
            for value in sorted(self._values, key=len, reverse=True):  # One may hold another.
                if data == value or len(value) >= _SHORTEST_SOUGHT_IN_TEXT:
                    data = data.replace(value, MASK)
        return data
