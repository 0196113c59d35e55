"""The table of metrics. Thresholds, leak verdicts, charts, the live view and Prometheus all read it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from orchestra._base.units import format_duration, format_metric, format_size
from orchestra._result.accuracy import ACCURACY_METRICS
from orchestra._result.gauges import GaugeResult
from orchestra._result.session import SessionResult
from orchestra._result.soak import Usage

Unit = Literal["s", "per_s", "count", "share", "number", "bytes", "W", "J", "°C", "Hz"]

_KB, _MB = 2**10, 2**20
FORMATS: dict[str, Callable[[float], str]] = {
    "s": format_duration,
    "per_s": lambda value: f"{value:.0f}/s" if value >= 100 else f"{value:.3g}/s",
    "count": lambda value: f"{value:.0f}",
    "share": lambda value: f"{value * 100:.3g}%",
    "number": lambda value: f"{value:.4g}",
    "bytes": format_size,
    "W": partial(format_metric, unit="W"),
    "J": partial(format_metric, unit="J"),
    "°C": lambda value: f"{value:.0f} °C",
    "Hz": partial(format_metric, unit="Hz"),
}


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What a threshold is judged on: a session, and the figures that it shares with the rest of its case."""

    session: SessionResult
    peak_rss_bytes: int
    gauges: Mapping[str, GaugeResult] = field(default_factory=dict)
    """Those of the session's device, by name."""


@dataclass(frozen=True, kw_only=True)
class Leak:
    """How a soak judges a gauge's growth. A count has a verdict of its own; sizes share one, `memory`."""

    noise: int = 0
    """The least growth that is surely more than noise, and so can fail."""
    jitter: int = 0
    """The least change between two readings that is a step or a fall."""
    hides: int = 0
    """How much can leak before the gauge moves at all. It is added to every bound."""
    forgiven: int = 0
    """How much it may rise in all, whatever the allowance, so long as it does not rise steadily."""
    on_host: bool = True
    """Whether it uses up the host's memory, so that the time until that runs out can be given."""


@dataclass(frozen=True)
class Metric:
    name: str
    """As `require` spells it. For a gauge that a soak samples, its field in `Usage`."""
    kind: Literal["timing", "counter", "gauge"]
    unit: Unit
    title: str
    read: Callable[[Figures], float | None] | None = None
    """Gives its value at the end of a case, or None if it was not measured. `require` takes only these."""
    sampled: bool = False
    """Whether a soak samples it after each interval, and so charts it and shows it live."""
    leak: Leak | None = None
    series: str = ""
    """Its name in Prometheus."""
    of_device: bool = False
    """Whether it rests on a gauge that a plugin reads under load."""

    def format(self, value: float) -> str:
        return FORMATS[self.unit](value)

    def sample(self, usage: Usage) -> float | None:
        value: float | None = getattr(usage, self.name)
        return value


def _latency(statistic: str) -> Callable[[Figures], float | None]:
    return lambda figures: (figures.session.latency_s or {}).get(statistic)


def _load(figures: Figures) -> float | None:
    session = figures.session
    return session.load_s and session.load_s + sum(part.load_s or 0.0 for part in session.parts.values())


def _token_rate(figures: Figures) -> float | None:
    return figures.session.generation.tokens_per_s if figures.session.generation else None


def _sent(session: SessionResult) -> int:
    return session.requests + session.errors


def _arrived(session: SessionResult) -> int:
    return _sent(session) + session.dropped


def _count(field: str, among: Callable[[SessionResult], int]) -> Callable[[Figures], float | None]:
    """None out of none proves nothing, so it counts as not measured."""
    return lambda figures: getattr(figures.session, field) if among(figures.session) else None


def _share(field: str, among: Callable[[SessionResult], int]) -> Callable[[Figures], float | None]:
    def read(figures: Figures) -> float | None:
        total = among(figures.session)
        return getattr(figures.session, field) / total if total else None

    return read


def _counter(name: str, title: str, among: Callable[[SessionResult], int]) -> Metric:
    return Metric(name, "counter", "count", title, _count(name, among), series=f"orchestra_{name}")


def _device(name: str, unit: Unit, title: str, series: str) -> Metric:
    return Metric(name, "gauge", unit, title, series=f"orchestra_device_{series}", of_device=True)


def _statistic(gauge: Metric, name: str, field: str) -> Metric:
    def read(figures: Figures) -> float | None:
        return getattr(figures.gauges.get(gauge.name), field, None)

    return Metric(f"{gauge.name}.{name}", "gauge", gauge.unit, f"{field} {gauge.title}", read, of_device=True)


def _energy(figures: Figures) -> float | None:
    return figures.session.energy_per_request_j


def _accuracy(name: str) -> Metric:
    def read(figures: Figures) -> float | None:
        metrics = figures.session.accuracy.metrics if figures.session.accuracy else {}
        if name == "drop":
            return next((each.drop for each in metrics.values()), None)
        return metrics[name].value if name in metrics else None

    if name == "drop":
        return Metric("accuracy.drop", "gauge", "share", "drop in accuracy", read)
    row = ACCURACY_METRICS[name]
    return Metric(
        f"accuracy.{name}", "gauge", "number" if row.kind in ("mean", "log") else "share", row.title, read
    )


def _usage(name: str, unit: Unit, title: str, leak: Leak) -> Metric:
    return Metric(name, "gauge", unit, title, sampled=True, leak=leak, series=f"orchestra_worker_{name}")


# A leak first fills the heap's free space, which is resident already: 2.6 MB has been seen to hide there.
_PAGES = Leak(noise=_MB, jitter=_MB // 4, hides=4 * _MB)
PAGES_BESIDE_HEAP = Leak(noise=_MB, jitter=_MB // 4, forgiven=_MB // 2)
"""The heap's figure shows what fills its free space. Which of its pages are resident wanders a little."""

DEVICE_GAUGES = {
    metric.name: metric
    for metric in (
        _device("utilisation", "share", "utilisation", "utilisation_ratio"),
        _device("power", "W", "power", "power_watts"),
        _device("temperature", "°C", "temperature", "temperature_celsius"),
        _device("clock", "Hz", "clock", "clock_hertz"),
        _device("memory", "bytes", "memory in use", "memory_bytes"),
    )
}
_STATISTICS = {"min": "least", "mean": "mean", "max": "greatest"}

METRICS = (
    Metric("median", "timing", "s", "median latency", _latency("p50")),
    Metric("min", "timing", "s", "least latency", _latency("min")),
    Metric("mean", "timing", "s", "mean latency", _latency("mean")),
    Metric("max", "timing", "s", "greatest latency", _latency("max")),
    Metric("load", "timing", "s", "load time", _load),
    Metric("first_request", "timing", "s", "first request", lambda figures: figures.session.first_request_s),
    Metric("throughput", "gauge", "per_s", "throughput", lambda figures: figures.session.throughput_per_s),
    Metric("token_rate", "gauge", "per_s", "tokens a second", _token_rate),
    _counter("errors", "requests that failed", _sent),
    Metric("error_rate", "gauge", "share", "share of requests that failed", _share("errors", _sent)),
    _counter("dropped", "arrivals that were dropped", _arrived),
    Metric("drop_rate", "gauge", "share", "share of arrivals that were dropped", _share("dropped", _arrived)),
    Metric("drift", "gauge", "share", "drift of the median", lambda figures: figures.session.drift),
    _counter("requests", "requests that succeeded", _sent),
    Metric("peak_memory", "gauge", "bytes", "peak memory", lambda figures: figures.peak_rss_bytes or None),
    *map(_accuracy, ("drop", *ACCURACY_METRICS)),
    *DEVICE_GAUGES.values(),
    *(_statistic(gauge, *each) for gauge in DEVICE_GAUGES.values() for each in _STATISTICS.items()),
    Metric("energy", "gauge", "J", "energy for each request", _energy, of_device=True),
    # The heap misses small Python objects, and the resident size misses small leaks, so both are judged.
    _usage("rss_bytes", "bytes", "resident memory", _PAGES),
    _usage("heap_bytes", "bytes", "native heap", Leak(noise=12 * _KB, jitter=12 * _KB, hides=4 * _KB)),
    _usage("private_bytes", "bytes", "private memory", _PAGES),
    # Drivers hand out pages of 2 MB.
    _usage("device_bytes", "bytes", "device memory", Leak(noise=4 * _MB, hides=2 * _MB, on_host=False)),
    _usage("threads", "count", "threads", Leak()),
    _usage("descriptors", "count", "descriptors", Leak()),
)
BY_NAME = {metric.name: metric for metric in METRICS}
REQUIRABLE = {metric.name: metric for metric in METRICS if metric.read}
SAMPLED = tuple(metric for metric in METRICS if metric.sampled)
