"""Progress on stderr: a bar on a terminal, plain lines in a log."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from orchestra._report import wording
from orchestra._report.screen import finding_text, make_console, plain
from orchestra._supervise.context import Observer
from orchestra._supervise.tally import Tally
from orchestra.plugin import Finding

_FIRST_LINE_GAP_S = 2.0
_LONGEST_LINE_GAP_S = 60.0


class Progress(Observer):
    """It draws only when told of something, so it runs no thread beside the measurement."""

    def __init__(self) -> None:
        self.shown: list[Finding] = []
        self._console = make_console(stderr=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._interactive = self._console.is_terminal and not self._console.is_dumb_terminal
        self._phase = ""
        self._phases_printed: set[str] = set()
        self._line_gap_s = _FIRST_LINE_GAP_S
        self._next_line_at = 0.0

    def phase(self, text: str) -> None:
        self._phase = text
        if self._interactive:
            self._draw(plain(f"{text}…", "dim"))
        elif text not in self._phases_printed:
            self._phases_printed.add(text)
            self._print(plain(f"{time.strftime('%H:%M:%S')} {text}"))
            self._next_line_at = time.monotonic() + self._line_gap_s

    def notice(self, finding: Finding) -> None:
        general = replace(finding, key="")
        if self._interactive:
            self.shown.append(finding)
        if general not in self.shown:
            self.shown.append(general)
            self._print(finding_text(general))

    def progress(self, done: float, tallies: Mapping[str, Tally]) -> None:
        lines = [f"{name}: {_figures(tally)}" for name, tally in tallies.items()]
        if self._interactive:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(total=1, completed=done, width=30), plain(f"{done:4.0%} {self._phase}"))
            self._draw(Group(bar, *map(plain, lines)))
        elif time.monotonic() >= self._next_line_at:
            self._print(plain(f"{time.strftime('%H:%M:%S')} {done:.0%}  {' | '.join(lines)}"))
            self._line_gap_s = min(self._line_gap_s * 1.5, _LONGEST_LINE_GAP_S)
            self._next_line_at = time.monotonic() + self._line_gap_s

    def close(self) -> None:
        with _terminal_may_be_gone():
            self._live.stop()

    def _draw(self, view: RenderableType) -> None:
        with _terminal_may_be_gone():
            self._live.start()
            self._live.update(view, refresh=True)

    def _print(self, text: RenderableType) -> None:
        with _terminal_may_be_gone():
            self._console.print(text)


@contextlib.contextmanager
def _terminal_may_be_gone() -> Iterator[None]:
    with contextlib.suppress(OSError, SystemExit):  # On a broken pipe, rich exits.
        yield


def _figures(tally: Tally) -> str:
    text = f"{tally.all.count:,} requests"
    if tally.all.count:
        text += (
            f", {wording.rate(tally.throughput_per_s)}/s, p50 {wording.duration(tally.all.percentile(50))}"
        )
    return text + f", {tally.errors.total():,} failed" * bool(tally.errors)
