"""Whoever watches a run."""

from __future__ import annotations

from orchestra._stats.ledger import Ledger
from orchestra.plugin import Finding


class Observer:
    """Told of a run's progress. This one shows nothing."""

    def phase(self, text: str) -> None: ...

    def milestone(self, text: str) -> None:
        """A phase that even a short log should have, such as the start of a case."""
        self.phase(text)

    def tick(self) -> None:
        """Called several times a second, whatever the run is doing."""

    def notice(self, finding: Finding) -> None: ...

    def progress(self, done: float, ledger: Ledger | None = None) -> None:
        """`done` goes from 0 to 1."""
