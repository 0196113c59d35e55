"""The old tool's lines and result file, character for character."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from orchestra._perf_test.flags import CommandLine
from orchestra._perf_test.samples import Statistics, statistics
from orchestra._protocol import spool
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._store.destinations import FileKind

RESULT_FILE = FileKind("result file", r"\A.*,[\d.e+-]+,\d+,-?\d+,\d+\n")
"""The old tool's own files fit too."""
_CLOCK_TICK_S = 0.01
_SHAPE_FIGURES = ("Min", "Max", "P50", "P90", "P95", "P99")


@dataclass(frozen=True)
class Measured:
    case: CaseResult
    session: SessionResult
    spool: Path
    statistics: Statistics
    groups: Mapping[str, str]
    """It holds the title of each `--data_shape` group, by its label in the spool."""

    @property
    def cpu_percent(self) -> int:
        cores = psutil.cpu_count(logical=False) or psutil.cpu_count() or 1
        if self.case.cpu_cores is None or self.case.window_s < _CLOCK_TICK_S:
            return -1
        return int(100 * self.case.cpu_cores / cores)

    def latencies_s(self) -> Iterator[float]:
        """Give every latency. The spool keeps shapes apart, so they take turns as when they were sent."""
        labels: list[str | None] = [*self.groups] or [None]
        streams = [
            itertools.chain.from_iterable(batch.tolist() for batch in spool.read(self.spool, label))
            for label in labels
        ]
        return (
            seconds for turn in itertools.zip_longest(*streams) for seconds in turn if seconds is not None
        )


def creation_line(load_s: float) -> str:
    return f"Session creation time cost: {load_s:g} s"


def compile_lines(seconds: float, path: str) -> list[str]:
    return [
        "",
        "> Compiling model...",
        f"Compile time cost: {seconds:g} s",
        f"Model compiled successfully to {path}",
    ]


def report(command: CommandLine, measured: Measured, *, filed: bool) -> Iterator[str]:
    """Give the lines of figures. `filed` says whether the result file was written."""
    session, figures = measured.session, measured.statistics
    peak_bytes = measured.case.memory.peak_rss_bytes
    if command["v"]:
        for number, seconds in enumerate(measured.latencies_s(), 1):
            yield f"iteration:{number},time_cost_submission:{seconds:g},time_cost_total:{seconds:g}"
    yield creation_line(session.load_s or 0.0)
    yield f"First inference time cost: {int(1000 * (session.first_request_s or 0.0))} ms"
    yield f"Total inference time cost: {figures.total_s:g} s"
    yield f"Total inference requests: {figures.count}"
    yield f"Average inference time cost total: {1000 * figures.total_s / figures.count:f} ms"
    yield f"Total inference run time: {session.duration_s:g} s"
    yield f"Number of inferences per second: {session.throughput_per_s or 0.0:g} "
    yield f"Avg CPU usage: {measured.cpu_percent} %"
    yield f"Peak working set size: {peak_bytes} bytes"
    if not filed:
        yield f"Avg CPU usage:{measured.cpu_percent}"
        yield f"Peak working set size:{peak_bytes}"
        yield f"Runs:{figures.count}"
    if command["s"] or not filed:
        yield from _latency_lines(figures)
        yield from _shape_lines(measured)


def append_rows(command: CommandLine, measured: Measured) -> None:
    assert command.result_file is not None
    name = Path(command.model).parent.name or "."
    constants = (measured.case.memory.peak_rss_bytes, measured.cpu_percent)
    with Path(command.result_file).open("a", encoding="utf-8", errors="backslashreplace") as file:
        rows = (
            (name, f"{seconds:g}", *constants, index) for index, seconds in enumerate(measured.latencies_s())
        )
        csv.writer(file, lineterminator="\n").writerows(rows)
        if command["s"]:
            lines = ["", *_latency_lines(measured.statistics), *_shape_lines(measured)]
            file.writelines(f"{line}\n" for line in lines)


def _latency_lines(figures: Statistics) -> list[str]:
    return [f"{name} Latency: {seconds:g} s" for name, seconds in figures.latency_s.items()]


def _shape_lines(measured: Measured) -> Iterator[str]:
    if measured.groups:
        yield from ("", "Latency per shape group:")
    for number, (label, title) in enumerate(measured.groups.items(), 1):
        figures = statistics(partial(spool.read, measured.spool, label))
        yield f"  {number}. {title}"
        yield f"      Iterations: {figures.count if figures else 0}"
        if figures:
            yield f"      Average Latency: {1000 * figures.total_s / figures.count:g} ms"
            yield from (
                f"      {name} Latency: {1000 * figures.latency_s[name]:g} ms" for name in _SHAPE_FIGURES
            )
