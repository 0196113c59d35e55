"""Progress on stderr: one live line on a terminal, and a few plain lines in a pipe."""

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
from rich.text import Text

from orchestra._engine.observer import Observer
from orchestra._report.content import phrases
from orchestra._report.content.gauges import gauge_notes
from orchestra._report.screen import finding_text, make_console, plain, wrapped
from orchestra._result.gauges import GaugeResult
from orchestra._result.metrics import DEVICE_GAUGES, SAMPLED
from orchestra._result.soak import SoakResult
from orchestra._stats.ledger import Ledger
from orchestra._stats.tally import Tally
from orchestra.plugin import Finding

_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 30
_BAR_WIDTH = 16
_FIRST_GAP_S = 15.0
_FIRST_VERBOSE_GAP_S = 2.0
_LONGEST_GAP_S = 120.0
_MAIN_WORK = ("measuring", "measuring accuracy", "soaking", "compiling")
"""The children's phases that a pipe is told of as they begin."""


class Progress(Observer):
    """It draws only when told of something, so it runs no thread beside the measurement."""

    def __init__(self, *, verbose: bool = False) -> None:
        self.shown: list[Finding] = []
        self._verbose = verbose
        self._console = make_console(stderr=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._interactive = self._console.is_terminal and not self._console.is_dumb_terminal
        self._phase = ""
        self._soaking = False
        self._phases_logged: set[str] = set()
        self._held: list[Finding] = []
        self._unlogged: tuple[float, Ledger | None] | None = None
        self._gap_s = _FIRST_VERBOSE_GAP_S if verbose else _FIRST_GAP_S
        self._logged_at = time.monotonic()

    def phase(self, text: str) -> None:
        if self._soaking:  # Its brief pauses would make the view flicker.
            return
        self._phase = text
        if self._interactive:
            self._draw(_one_line(f"{text}…", "dim"))
        elif self._verbose or text.rpartition(": ")[2] in _MAIN_WORK:
            self._log_phase()

    def milestone(self, text: str) -> None:
        self._soaking, self._unlogged = False, None
        self.phase(text)
        if not self._interactive:
            self._log_phase()

    def notice(self, finding: Finding) -> None:
        general = replace(finding, key="")
        if self._interactive:
            self.shown.append(finding)
        if general in self.shown:
            return
        self.shown.append(general)
        if finding.code == "stand_in" and not (self._interactive or self._verbose):
            self._held.append(replace(general, hint=""))  # A short run's report says it soon enough.
        else:
            self._print(finding_text(general))

    def progress(self, done: float, ledger: Ledger | None = None) -> None:
        self._soaking |= bool(ledger and ledger.case.soak and ledger.case.soak.series)
        if not self._interactive:
            self._unlogged = done, ledger
            return
        figures = self._figures(ledger)
        said = self._phase if self._verbose or not figures else " | ".join(figures)
        bar = Table.grid(padding=(0, 1))
        bar.add_column(width=_BAR_WIDTH, no_wrap=True)
        bar.add_column(max_width=max(1, self._console.width - _BAR_WIDTH - 1))
        bar.add_row(ProgressBar(total=1, completed=done), _one_line(f"{done:4.0%} {said}"))
        self._draw(Group(bar, *map(plain, figures)) if self._verbose else bar)

    def tick(self) -> None:
        """Show a pipe that a long job is alive, at gaps that grow."""
        if self._interactive or time.monotonic() - self._logged_at < self._gap_s:
            return
        if self._unlogged:
            done, ledger = self._unlogged
            text = f"{done:.0%}  {' | '.join(self._figures(ledger)) or self._phase}"
        elif self._phase and not self._soaking:
            text = self._phase
        else:
            return
        while self._held:
            self._print(finding_text(self._held.pop(0)))
        self._unlogged, self._gap_s = None, min(self._gap_s * 2, _LONGEST_GAP_S)
        self._log(text)

    def _figures(self, ledger: Ledger | None) -> list[str]:
        if ledger is None:
            return []
        lines = list(_sessions(ledger))
        if (soak := ledger.case.soak) and soak.series:
            drawn = self._interactive and self._verbose and self._console.encoding.startswith("utf")
            lines += _trends(soak, ledger.case.gauges, drawn)
        elif self._interactive and self._verbose:
            lines += gauge_notes(ledger.case)
        return lines

    def _log_phase(self) -> None:
        if self._phase not in self._phases_logged:
            self._phases_logged.add(self._phase)
            self._log(self._phase)

    def _log(self, text: str) -> None:
        self._print(plain(f"{time.strftime('%H:%M:%S')} {text}"))
        self._logged_at = time.monotonic()

    def close(self) -> None:
        with _terminal_may_be_gone():
            self._live.stop()

    def _draw(self, view: RenderableType) -> None:
        with _terminal_may_be_gone():
            self._live.start()
            self._live.update(view, refresh=True)

    def _print(self, text: Text) -> None:
        with _terminal_may_be_gone():
            self._console.print(wrapped(text, self._console.width if self._interactive else None))


def _one_line(text: str, style: str = "") -> Text:
    line = plain(text.replace("\n", " "), style)
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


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
