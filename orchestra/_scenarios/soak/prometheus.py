"""A soak's live figures, for Prometheus."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from orchestra._base.findings import refusal
from orchestra._config.values import parse_address
from orchestra._result.soak import Usage
from orchestra._stats.ledger import Ledger

_USAGE = {
    "rss_bytes": "Resident memory of the workers",
    "heap_bytes": "Native heap in use in the workers",
    "device_bytes": "Device memory in use",
    "threads": "Threads in the workers",
    "descriptors": "Open descriptors or handles in the workers",
}


class _Figures(Collector):
    """Read from the server's thread, so it touches only counters and the last, frozen, point."""

    def __init__(self, ledger: Callable[[], Ledger]) -> None:
        self._ledger = ledger

    def collect(self) -> Iterator[Metric]:
        ledger = self._ledger()
        case, soak = ledger.case, ledger.case.soak
        assert soak is not None
        last = soak.series[-1] if soak.series else None
        labels = ["session", "provider", "device"]
        requests = CounterMetricFamily("orchestra_requests", "Requests that succeeded", labels=labels)
        errors = CounterMetricFamily("orchestra_errors", "Requests that failed", labels=labels)
        dropped = CounterMetricFamily("orchestra_dropped", "Arrivals that were dropped", labels=labels)
        wrong = GaugeMetricFamily("orchestra_outputs_wrong", "1 once an output has been wrong", labels=labels)
        latency = GaugeMetricFamily(
            "orchestra_latency_seconds", "Latency in the latest intervals", labels=[*labels, "percentile"]
        )
        for name, session in case.sessions.items():
            tally, values = ledger.tallies[name], [name, session.provider, session.device]
            requests.add_metric(values, tally.all.count)
            errors.add_metric(values, sum(tally.errors.copy().values()))
            dropped.add_metric(values, tally.dropped)
            wrong.add_metric(values, session.verify.verdict == "fail")
            if last and (point := last.sessions.get(name)) and point.p50_s and point.p99_s:
                latency.add_metric([*values, "50"], point.p50_s)
                latency.add_metric([*values, "99"], point.p99_s)
        yield from (requests, errors, dropped, wrong, latency)
        yield CounterMetricFamily("orchestra_restarts", "Restarts after a crash or hang", value=case.restarts)
        yield GaugeMetricFamily("orchestra_elapsed_seconds", "Time soaked so far", value=soak.elapsed_s)
        usage: Usage | None = last.usage if last else None
        for field, text in _USAGE.items():
            if (value := getattr(usage, field, None)) is not None:
                yield GaugeMetricFamily(f"orchestra_worker_{field}", text, value=value)


@contextlib.contextmanager
def serving(address: str, ledger: Callable[[], Ledger]) -> Iterator[None]:
    host, port = parse_address(address)
    registry = CollectorRegistry()
    registry.register(_Figures(ledger))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise refusal(
            "metrics_port", f"cannot listen on {address}: {error.strerror}", key="soak.metrics"
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
