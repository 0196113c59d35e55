"""The points of each chart. Nothing here draws."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from orchestra._config.matrix import case_id
from orchestra._judge.thresholds import parse_threshold
from orchestra._report.content import phrases
from orchestra._report.content.labels import prefixed
from orchestra._report.document import Chart, ChartAxis, Series
from orchestra._result.metrics import DEVICE_GAUGES, SAMPLED, Metric
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra._result.soak import Point, SoakResult
from orchestra._stats.histogram import PERCENTILES, Histogram, bucket_value_s

_LATENCY = ChartAxis(title="latency", unit="s", log=True)
_MOST_BARS = 70
_MOST_LINES = 6


def distributions(result: Result) -> list[Chart]:
    """A session's cases share a chart, so that they can be compared."""
    by_session: dict[str, list[tuple[str, Histogram]]] = {}
    for case in result.cases:
        for name, session in case.sessions.items():
            if session.histogram and (histogram := Histogram.from_json(session.histogram)).count:
                by_session.setdefault(name, []).append((case.id, histogram))
    charts = []
    for name, found in by_session.items():
        for start in range(0, len(found), _MOST_LINES):
            group = found[start : start + _MOST_LINES]
            bars = [Series(label, _bars(each), "area") for label, each in group]
            tails = [Series(label, _tail(each)) for label, each in group]
            share, rank = (
                ChartAxis(title="% of requests"),
                ChartAxis(title="percentile", unit="percentile", log=True),
            )
            charts.append(Chart(title=f"{name}: distribution", x=_LATENCY, y=share, series=bars))
            charts.append(Chart(title=f"{name}: latency by percentile", x=rank, y=_LATENCY, series=tails))
    return charts


def _bars(histogram: Histogram) -> list[tuple[float, float]]:
    """The outline of bars that are equally wide on a logarithmic axis."""
    low, high = min(histogram.buckets), max(histogram.buckets) + 1
    width = math.ceil((high - low) / _MOST_BARS)
    counts: Counter[int] = Counter()
    for index, count in histogram.buckets.items():
        counts[(index - low) // width] += count
    shares = [0.0, *(100 * counts[bar] / histogram.count for bar in range(max(counts) + 1)), 0.0]
    return [
        (bucket_value_s(low + edge * width), share)
        for edge, pair in enumerate(itertools.pairwise(shares))
        for share in pair
    ]


def _tail(histogram: Histogram) -> list[tuple[float, float]]:
    points, before = [], 0
    for index, count in sorted(histogram.buckets.items()):
        for passed in (before, before + count - 1):
            points.append((histogram.count / (histogram.count - passed), bucket_value_s(index)))
        before += count
    return points


def rates(result: Result) -> list[Chart]:
    charts = []
    sweeps: dict[str, list[tuple[SessionResult, bool]]] = {}
    for case in result.cases:
        for name, session in case.sessions.items():
            if not (pacing := session.pacing):
                continue
            if pacing.trials:
                trials = [(t.rate_per_s, t.latency_s, t.passed) for t in pacing.trials]
                charts.append(_against_rate(prefixed(case.id, name), session, trials))
            elif pacing.rate_per_s and not case.alone:
                title = prefixed(_apart_from_rate(case, name), name)
                sweeps.setdefault(title, []).append((session, case.verdict != "fail"))
    for title, group in sweeps.items():
        steps = [(s.pacing.rate_per_s or 0.0, s.latency_s, held) for s, held in group if s.pacing]
        if len({rate for rate, _, _ in steps}) > 1:
            charts.append(_against_rate(title, group[0][0], steps))
    return [chart for chart in charts if chart.series]


def _apart_from_rate(case: CaseResult, name: str) -> str:
    return case_id({k: v for k, v in case.settings.items() if k not in ("rate", f"{name}.rate")})


def _against_rate(
    title: str, session: SessionResult, steps: Sequence[tuple[float, dict[str, float] | None, bool]]
) -> Chart:
    measured = sorted(((rate, figures, ok) for rate, figures, ok in steps if figures), key=lambda s: s[0])
    limits = dict(_limits(session))
    judged = next(iter(limits), "p99")
    series = [
        Series(name, [(rate, figures[name]) for rate, figures, _ in measured], "dots")
        for name in dict.fromkeys(["p50", *limits, "p99"])
    ]
    ends = [rate for rate, _, _ in measured[:1] + measured[-1:]]
    series += [Series(f"{name} limit", [(x, y) for x in ends], "limit") for name, y in limits.items()]
    series.append(
        Series("missed", [(x, figures[judged]) for x, figures, ok in measured if not ok], "crosses")
    )
    highest = session.pacing.highest_rate_per_s if session.pacing else None
    return Chart(
        title=title,
        x=ChartAxis(title="requests a second"),
        y=_LATENCY,
        series=[each for each in series if each.points],
        marks=[(highest, f"{phrases.rate(highest)}/s holds")] if highest else [],
    )


def _limits(session: SessionResult) -> Iterator[tuple[str, float]]:
    names = {percentile: name for name, percentile in PERCENTILES.items()}
    for text in session.require:
        with contextlib.suppress(ValueError):
            threshold = parse_threshold(text)
            name = names.get(threshold.percentile or 0, threshold.metric)
            if name in (*PERCENTILES, "mean", "max"):
                yield name, threshold.limit


def soak(case: CaseResult, record: SoakResult) -> list[Chart]:
    marks = [(incident.t_s, str(number)) for number, incident in enumerate(record.incidents, 1)]
    charts = []

    def add(title: str, y: ChartAxis, series: list[Series]) -> None:
        if drawn := [each for each in series if any(value is not None for _, value in each.points)]:
            x = ChartAxis(title="time into the soak", unit="s")
            charts.append(Chart(title=prefixed(case.id, title), x=x, y=y, series=drawn, marks=marks))

    def of_session(label: str, name: str, field: str) -> Series:
        return Series(label, _course(record.series, lambda p: getattr(p.sessions.get(name), field, None)))

    def of_gauge(points: Sequence[Point], metric: Metric) -> Series:
        return Series(metric.title, _course(points, lambda point: metric.sample(point.usage)))

    def of_device(key: str) -> Series:
        return Series(case.gauges[key].source, _course(record.series, lambda point: point.gauges.get(key)))

    for name in case.sessions:
        add(f"{name}: latency", _LATENCY, [of_session(p, name, f"{p}_s") for p in ("p50", "p99")])
    throughput = [of_session(name, name, "throughput_per_s") for name in case.sessions]
    add("Throughput", ChartAxis(title="requests a second"), throughput)
    if failing := [name for name, session in case.sessions.items() if session.errors]:
        add(
            "Failed requests",
            ChartAxis(title="errors"),
            [of_session(name, name, "errors") for name in failing],
        )
    for metric in DEVICE_GAUGES.values():
        courses = [of_device(key) for key, gauge in case.gauges.items() if gauge.name == metric.name]
        sources = " and ".join(course.label for course in courses)
        add(f"{sources}: {metric.title}", ChartAxis(title=metric.title, unit=metric.unit), courses)
    for unit in dict.fromkeys(metric.unit for metric in SAMPLED):
        gauges = [metric for metric in SAMPLED if metric.unit == unit]
        courses = [of_gauge(record.series, metric) for metric in gauges]
        if unit != "bytes":
            add(" and ".join(metric.title for metric in gauges).capitalize(), ChartAxis(title=unit), courses)
            continue
        size = ChartAxis(title="memory", unit="bytes")
        add("Memory", size, courses)
        # Beside all that a worker holds, a leak is too small to see.
        since = "from teardown to teardown" if record.recreates else "since the first interval"
        points = record.cycle_series if record.recreates else record.series
        add(f"Memory growth {since}", size, [_growth(of_gauge(points, metric)) for metric in gauges])
    return charts


def _growth(series: Series) -> Series:
    """Each unbroken stretch starts from zero."""
    points: list[tuple[float, float | None]] = []
    first = None
    for t_s, value in series.points:
        first = value if first is None or value is None else first
        points.append((t_s, None if value is None or first is None else value - first))
    return Series(series.label, points)


def _course(
    points: Sequence[Point], value: Callable[[Point], float | None]
) -> list[tuple[float, float | None]]:
    """The line breaks where new workers took over."""
    course: list[tuple[float, float | None]] = []
    for _, life in itertools.groupby(points, lambda point: point.life):
        course += [(point.t_s, value(point)) for point in life]
        course.append((course[-1][0], None))
    return course
