"""A soak's live figures, for Prometheus."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from orchestra._base.findings import refusal
from orchestra._config.values import parse_address
from orchestra._result.metrics import DEVICE_GAUGES, METRICS, SAMPLED
from orchestra._stats.ledger import Ledger
from orchestra._stats.tally import Tally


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
        counters = {
            metric.name: CounterMetricFamily(metric.series, metric.title.capitalize(), labels=labels)
            for metric in METRICS
            if metric.kind == "counter" and metric.series
        }
        wrong = GaugeMetricFamily("orchestra_outputs_wrong", "1 once an output has been wrong", labels=labels)
        latency = GaugeMetricFamily(
            "orchestra_latency_seconds", "Latency in the latest intervals", labels=[*labels, "percentile"]
        )
        for name, session in case.sessions.items():
            tally, values = ledger.tallies[name], [name, session.provider, session.device]
            for counter, count in _counts(tally).items():
                counters[counter].add_metric(values, count)
            wrong.add_metric(values, session.verify.verdict == "fail")
            if (
                last
                and not session.simulated
                and (point := last.sessions.get(name))
                and point.p50_s
                and point.p99_s
            ):
                latency.add_metric([*values, "50"], point.p50_s)
                latency.add_metric([*values, "99"], point.p99_s)
        yield from (*counters.values(), wrong, latency)
        yield CounterMetricFamily("orchestra_restarts", "Restarts after a crash or hang", value=case.restarts)
        yield GaugeMetricFamily("orchestra_elapsed_seconds", "Time soaked so far", value=soak.elapsed_s)
        for metric in SAMPLED:
            if last and (value := metric.sample(last.usage)) is not None:
                yield GaugeMetricFamily(metric.series, f"The workers' {metric.title}", value=value)
        readings = last.gauges if last else {}
        for metric in DEVICE_GAUGES.values():
            family = GaugeMetricFamily(
                metric.series, f"A device's {metric.title}", labels=["source", "scope"]
            )
            for key, value in readings.items():
                if (gauge := case.gauges[key]).name == metric.name:
                    family.add_metric([gauge.source, "device" if gauge.whole_device else "run"], value)
            if family.samples:
                yield family


def _counts(tally: Tally) -> dict[str, int]:
    """Give the counters so far, by name. The result has them only once the case ends."""
    return {
        "requests": tally.all.count,
        "errors": sum(tally.errors.copy().values()),
        "dropped": tally.dropped,
    }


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
