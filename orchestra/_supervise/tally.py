"""Adding up a session's ticks."""

from __future__ import annotations

from collections import Counter, defaultdict

from orchestra._measure.histogram import PERCENTILES, Histogram, samples_needed
from orchestra._records.jobs import SessionTick
from orchestra._records.result import SessionResult


class Tally:
    def __init__(self) -> None:
        self.all = Histogram()
        self.by_shape: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.errors: Counter[str] = Counter()
        self.elapsed_s = 0.0

    @property
    def sent(self) -> int:
        return self.all.count + self.errors.total()

    @property
    def throughput_per_s(self) -> float | None:
        return self.all.count / self.elapsed_s if self.sent and self.elapsed_s else None

    def add(self, tick: SessionTick) -> None:
        for label, data in tick.latencies.items():
            histogram = Histogram.from_json(data)
            self.all.merge(histogram)
            self.by_shape[label].merge(histogram)
        self.errors.update(tick.errors)
        self.elapsed_s += tick.elapsed_s

    def fill(self, session: SessionResult) -> None:
        count = self.all.count
        session.requests, session.errors, session.duration_s = count, self.errors.total(), self.elapsed_s
        session.throughput_per_s = self.throughput_per_s
        session.latency_s = self.all.summary()
        session.histogram = self.all.to_json() if count else None
        session.too_few_samples = [name for name, p in PERCENTILES.items() if 0 < count < samples_needed(p)]
        for shape in session.by_shape:
            shape.requests = self.by_shape[shape.label].count
            shape.latency_s = self.by_shape[shape.label].summary()
