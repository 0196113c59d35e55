"""Adding up a session's ticks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestra._protocol.windows import SessionTick
from orchestra._result.session import SessionResult
from orchestra._stats import confidence
from orchestra._stats.histogram import GROWTH, PERCENTILES, Histogram, samples_needed
from orchestra._stats.steps import fill_steps

WHILE_MEASURING = "while measuring"

_MOST_BATCHES = 20
_MOST_DISTINCT_ERRORS = 20


def count_errors(known: dict[str, int], counts: Mapping[str, int]) -> None:
    """An error's text may hold an address, and so never repeat."""
    for text, count in counts.items():
        key = text if text in known or len(known) < _MOST_DISTINCT_ERRORS else "other errors"
        known[key] = known.get(key, 0) + count


@dataclass
class _Batch:
    latencies: Histogram = field(default_factory=Histogram)
    elapsed_s: float = 0.0

    def add(self, latencies: Histogram, elapsed_s: float) -> _Batch:
        self.latencies.merge(latencies)
        self.elapsed_s += elapsed_s
        return self


class Tally:
    def __init__(self, *, batched: bool = True) -> None:
        self.all = Histogram()
        self.by_shape: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.parts: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.errors: Counter[str] = Counter()
        self.dropped = 0
        self.elapsed_s = 0.0
        self._batches = [_Batch()] if batched else []
        self._batch_s = 0.4  # One tick, to begin with.

    @classmethod
    def restored(cls, session: SessionResult, *, batched: bool) -> Tally:
        """Carry on from what `fill` stored."""
        tally = cls(batched=batched)
        if session.histogram:
            tally.all = Histogram.from_json(session.histogram)
        tally.by_shape |= {s.label: Histogram.from_json(s.histogram) for s in session.by_shape if s.histogram}
        if session.pacing:
            tally.parts |= {
                name: Histogram.from_json(data) for name, data in session.pacing.histograms.items()
            }
        tally.parts |= {name: Histogram.from_json(data) for name, data in session.step_histograms.items()}
        tally.errors.update(session.failures.get(WHILE_MEASURING, {}))
        tally.dropped, tally.elapsed_s = session.dropped, session.duration_s
        return tally

    @property
    def sent(self) -> int:
        return self.all.count + self.errors.total() + self.dropped

    @property
    def throughput_per_s(self) -> float | None:
        return self.all.count / self.elapsed_s if self.sent and self.elapsed_s else None

    def add(self, tick: SessionTick) -> None:
        latencies = Histogram()
        for label, data in tick.latencies.items():
            histogram = Histogram.from_json(data)
            latencies.merge(histogram)
            if label:
                self.by_shape[label].merge(histogram)
        for name, data in tick.parts.items():
            self.parts[name].merge(Histogram.from_json(data))
        self.all.merge(latencies)
        count_errors(self.errors, tick.errors)
        self.dropped += tick.dropped
        self.elapsed_s += tick.elapsed_s
        if self._batches:
            self._batch(latencies, tick.elapsed_s)

    def as_tick(self) -> SessionTick:
        shapes = self.by_shape or ({"": self.all} if self.all.count else {})
        return SessionTick(
            latencies={label: histogram.to_json() for label, histogram in shapes.items()},
            parts={name: histogram.to_json() for name, histogram in self.parts.items()},
            errors=dict(self.errors),
            dropped=self.dropped,
            elapsed_s=self.elapsed_s,
        )

    def percentile_interval(self, percentile: float) -> list[float] | None:
        batches = [batch.latencies for batch in self._batches[:-1]]
        # A batch must reach the percentile, or its figure would only be its maximum.
        if not batches or min(batch.count for batch in batches) * (100 - percentile) < 50:
            return None
        figures = [batch.percentile(percentile) for batch in batches]
        bounds = confidence.interval(self.all.percentile(percentile), figures, resolution=(GROWTH - 1) / 2)
        return bounds and [max(bounds[0], self.all.min_s), min(bounds[1], self.all.max_s)]

    def fill(self, session: SessionResult) -> None:
        count = self.all.count
        session.requests, session.errors, session.dropped = count, self.errors.total(), self.dropped
        session.duration_s, session.throughput_per_s = self.elapsed_s, self.throughput_per_s
        session.latency_s = self.all.summary()
        session.histogram = self.all.to_json() if count else None
        session.too_few_samples = [name for name, p in PERCENTILES.items() if 0 < count < samples_needed(p)]
        if self.errors:
            session.failures[WHILE_MEASURING] = dict(self.errors)
        intervals = {name: self.percentile_interval(p) for name, p in PERCENTILES.items()}
        rates = [batch.latencies.count / batch.elapsed_s for batch in self._batches[:-1]]
        intervals["throughput"] = confidence.interval(self.throughput_per_s or 0.0, rates)
        session.confidence = {name: bounds for name, bounds in intervals.items() if bounds}
        for shape in session.by_shape:
            histogram = self.by_shape[shape.label]
            shape.requests, shape.latency_s, shape.histogram = (
                histogram.count,
                histogram.summary(),
                histogram.to_json(),
            )
        fill_steps(session, self.parts, self.elapsed_s)
        if pacing := session.pacing:
            waits = self.parts.keys() - session.step_histograms.keys()
            pacing.histograms = {name: self.parts[name].to_json() for name in sorted(waits)}
            pacing.service_s, pacing.queue_s, pacing.lag_s = (
                self.parts[name].summary() for name in ("service", "queue", "lag")
            )
            pacing.offered_per_s = self.sent / self.elapsed_s if self.elapsed_s else None

    def _batch(self, latencies: Histogram, elapsed_s: float) -> None:
        """The last batch is still open. When there are too many, neighbours merge."""
        batches = self._batches
        if batches[-1].add(latencies, elapsed_s).elapsed_s < self._batch_s or not batches[-1].latencies.count:
            return
        if len(batches) == _MOST_BATCHES:
            batches[:] = [
                a.add(b.latencies, b.elapsed_s) for a, b in zip(batches[::2], batches[1::2], strict=True)
            ]
            self._batch_s = 0.9 * self.elapsed_s / len(batches)
        batches.append(_Batch())
