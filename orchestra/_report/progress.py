"""Progress on stderr: a bar on a terminal, plain lines in a log."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from orchestra._engine.observer import Observer
from orchestra._report.content import phrases
from orchestra._report.content.gauges import gauge_notes
from orchestra._report.screen import finding_text, make_console, plain
from orchestra._result.gauges import GaugeResult
from orchestra._result.metrics import DEVICE_GAUGES, SAMPLED
from orchestra._result.soak import SoakResult
from orchestra._stats.ledger import Ledger
from orchestra._stats.tally import Tally
from orchestra.plugin import Finding

_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 30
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
        self._soaking = False
        self._phases_printed: set[str] = set()
        self._line_gap_s = _FIRST_LINE_GAP_S
        self._next_line_at = 0.0

    def phase(self, text: str) -> None:
        if self._soaking:  # Its brief pauses would make the view flicker.
            return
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

    def progress(self, done: float, ledger: Ledger | None = None) -> None:
        lines = list(_sessions(ledger)) if ledger else []
        if ledger and (soak := ledger.case.soak) and soak.series:
            lines += _trends(
                soak, ledger.case.gauges, self._interactive and self._console.encoding.startswith("utf")
            )
            self._soaking = True
        elif ledger and self._interactive:
            lines += gauge_notes(ledger.case)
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


def _sessions(ledger: Ledger) -> Iterator[str]:
    for name, tally in ledger.tallies.items():
        yield f"{name}{' (simulated)' if ledger.case.sessions[name].simulated else ''}: {_figures(tally)}"


def _figures(tally: Tally) -> str:
    text = f"{tally.all.count:,} requests"
    if tally.all.count:
        text += (
            f", {phrases.rate(tally.throughput_per_s)}/s, p50 {phrases.duration(tally.all.percentile(50))}"
        )
    if tally.errors:
        text += f", {tally.errors.total():,} failed"
    return text


def _trends(soak: SoakResult, gauges: Mapping[str, GaugeResult], drawn: bool) -> list[str]:
    """The latest of each figure, after its course over the whole soak."""
    series, last = soak.series, soak.series[-1]
    rows: list[tuple[str, list[float], str]] = [
        (f"{name} p50", [p.sessions[name].p50_s or 0 for p in series], phrases.duration(point.p50_s))
        for name, point in last.sessions.items()
    ]
    for metric in SAMPLED:
        if (value := metric.sample(last.usage)) is not None:
            course = [metric.sample(point.usage) or 0 for point in series]
            rows.append((metric.title, course, metric.format(value)))
    for key, value in last.gauges.items():
        metric, course = DEVICE_GAUGES[gauges[key].name], [p.gauges[key] for p in series if key in p.gauges]
        rows.append((f"{gauges[key].source} {metric.title}", course, metric.format(value)))
    if not drawn:
        return [", ".join(f"{title} {text}" for title, _, text in rows)]
    return [f"{_sparkline(values):<{_TREND_WIDTH}} {title} {text}" for title, values, text in rows]


def _sparkline(values: list[float]) -> str:
    values = values[::-1][:: math.ceil(len(values) / _TREND_WIDTH)][::-1]
    low = min(values)
    span = max(max(values) - low, 0.02 * low) or 1  # Noise under 2% should look flat.
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
