"""Drawing a chart. Titles and legends are left to the page, so no user's text reaches matplotlib."""

from __future__ import annotations

import io
import math
import re
import warnings
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestra._report.document import Chart, ChartAxis, Series
from orchestra._result.metrics import FORMATS

_COLOURS = ("#2f7fd1", "#e08a1e", "#1f9e7a", "#a864c8", "#8a8f2a", "#4fb3c9")
_ALARM = "#d9463e"
_INK = "#76808c"  # Readable on the light page and on the dark one.
_MOST_MARKS_LABELLED = 12
_SIZE_INCHES = (4.4, 2.5)  # Small, so that its text is still legible at the width of a phone.
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.18,
    "lines.linewidth": 1.6,
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"], _INK),
}
_TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 21600, 43200, 86400)


def colour(series: Series, position: int) -> str:
    return _ALARM if series.style in ("crosses", "limit") else _COLOURS[position % len(_COLOURS)]


def draw(chart: Chart, salt: str) -> str:
    """`salt` keeps the ids in one chart apart from those in the others."""
    style = {**_STYLE, "svg.hashsalt": salt}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Of an axis with one value, which it widens.
        figure = Figure(figsize=_SIZE_INCHES)
        axes = figure.add_axes((0.17, 0.19, 0.785, 0.73))
        axes.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
        for position, series in enumerate(chart.series):
            _plot(axes, series, colour(series, position))
        for x, label in chart.marks:
            axes.axvline(x, color=_INK, linestyle=":", linewidth=1.3)
            if len(chart.marks) <= _MOST_MARKS_LABELLED:
                side = "center" if label.isdigit() else "right"
                axes.text(x, 1.02, label, transform=axes.get_xaxis_transform(), ha=side, color=_INK)
        if not chart.y.log:
            values = [0, *(y for series in chart.series for _, y in series.points if y is not None)]
            axes.set_ylim(1.1 * min(values), 1.1 * max(values) or 1)
        _scale(axes.xaxis, chart.x, *axes.get_xlim())
        _scale(axes.yaxis, chart.y, *axes.get_ylim())
        axes.set(xlabel=chart.x.title, ylabel="" if chart.y.unit else chart.y.title)
        text = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    drawing = text.getvalue()
    # The groups' ids would repeat from chart to chart, and the style sheet would apply to the whole page.
    return re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", drawing[drawing.index("<svg") :])


def _plot(axes: Axes, series: Series, shade: str) -> None:
    xs = [x for x, _ in series.points]
    ys = [math.nan if y is None else y for _, y in series.points]
    looks: dict[str, dict[str, Any]] = {
        "line": {"marker": "." if len(xs) < 40 else "", "markersize": 4},
        "dots": {"marker": "o", "markersize": 3.5},
        "area": {"linewidth": 1.1},
        "crosses": {"marker": "x", "markersize": 8, "markeredgewidth": 1.6, "linestyle": ""},
        "limit": {"linestyle": "--", "linewidth": 1.1},
    }
    axes.plot(xs, ys, color=shade, **looks[series.style])
    if series.style == "area":
        axes.fill_between(xs, ys, color=shade, alpha=0.25, linewidth=0)


def _scale(target: Any, axis: ChartAxis, low: float, high: float) -> None:
    target.set_minor_locator(ticker.NullLocator())
    target.set_major_locator(_locator(axis, low, high))
    target.set_major_formatter(ticker.FuncFormatter(lambda value, _: _label(axis, value)))


def _locator(axis: ChartAxis, low: float, high: float) -> ticker.Locator:
    if axis.unit == "percentile":
        return ticker.FixedLocator([2, *(10**power for power in range(1, 9, 1 if high < 1e5 else 2))])
    if axis.log and high / low > 5:
        steps = (1, 2, 5) if high / low < 50 else (1, 3) if high / low < 500 else (1,)
        return ticker.LogLocator(subs=steps, numticks=7)
    if axis.unit == "bytes":
        return ticker.MultipleLocator(2 ** max(0, math.ceil(math.log2((high - low) / 5))))
    if axis.unit == "s" and not axis.log and 5 < high - low < 5 * _TIME_STEPS_S[-1]:
        return ticker.MultipleLocator(next(step for step in _TIME_STEPS_S if step * 5 >= high - low))
    return ticker.MaxNLocator(4, steps=[1, 2, 5, 10], integer=not (axis.unit or axis.log))


def _label(axis: ChartAxis, value: float) -> str:
    if axis.unit == "percentile":
        return f"p{100 - 100 / value:.8g}"
    if axis.unit in FORMATS:
        return FORMATS[axis.unit](value)
    return f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"
