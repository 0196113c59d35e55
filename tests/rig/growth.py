"""Made-up courses of a worker's memory, for the verdicts on leaks.

A shape takes a seeded `random.Random`, which sets its phase, and gives the bytes held at each time. For a
leak, the time runs from 0 to 1. For bounded growth it is counted in periods: the time that a cache takes to
fill, or an arena to reach its last step. Sizes are in allowances: 1 is all that the whole soak may grow by.
"""

import math
import random

from orchestra._result.soak import Point, Usage
from orchestra._stats import series

ALLOWED_PER_REQUEST = 32
PAGE = 4096
BASE = 100 * 2**20


def _steps(times, sizes):
    return lambda t: sum(size for at, size in zip(times, sizes, strict=True) if t >= at)


def _saw(period, phase, height):
    return lambda t: (t / period + phase) % 1 * height


def _plus(*parts):
    return lambda t: sum(part(t) for part in parts)


def _steady(rate):
    return lambda t: rate * t


def _from(start, rate):
    return lambda t: rate * max(0, t - start)


def _filling(size, full_at):
    return lambda t: size * min(1, t / full_at)


def _saturating(size):
    return lambda t: size * (1 - math.exp(-5 * min(1, t)))


def _stairs(rng, period, height):
    phase = rng.random()
    return lambda t: math.floor(t / period + phase) * height


def _random_stairs(rng):
    times = [rng.random() for _ in range(25)]
    return _steps(times, [rng.uniform(20, 200) for _ in times])


def _bursts(rng):
    period, phase = rng.uniform(0.08, 0.12), rng.random()
    return lambda t: 100 * (math.floor(t / period + phase) + min(1, (t / period + phase) % 1 * 3))


def _spikes(rng):
    times = [rng.random() for _ in range(3)]
    return lambda t: 500 * any(at <= t < at + 0.015 for at in times)


def _doubling(rng):
    scale = rng.uniform(500, 1000)
    return lambda t: 2 ** math.ceil(math.log2(max(scale * t, 1)))


def _faster_and_faster(rng):
    start = rng.uniform(0, 0.4)
    return lambda t: 300 * max(0, t - start) ** 2


LEAKS = {
    "steady, at twice the allowance": lambda rng: _steady(rng.uniform(1.8, 2.2)),
    "steady, at 30 times": lambda rng: _steady(rng.uniform(25, 35)),
    "steady, at 1,000 times": lambda rng: _steady(rng.uniform(800, 1200)),
    "starts in the later half": lambda rng: _from(rng.uniform(0.5, 0.8), 200),
    "starts in the last fifth": lambda rng: _from(rng.uniform(0.8, 0.9), 6000),
    "faster and faster": _faster_and_faster,
    "a step in every eighth": lambda rng: _stairs(rng, rng.uniform(0.1, 0.14), 250),
    "a step in every fifth": lambda rng: _stairs(rng, rng.uniform(0.18, 0.22), 250),
    "steps at random times": _random_stairs,
    "bursts": _bursts,
    "beneath a one-off step": lambda rng: _plus(_steady(100), _steps([rng.random()], [2000])),
    "beneath a cache that has filled": lambda rng: _plus(_steady(100), _filling(2000, rng.uniform(0.1, 0.4))),
    "beneath a cache that is flushed": lambda rng: _plus(
        _steady(300), _saw(rng.uniform(0.15, 0.3), rng.random(), 200)
    ),
    "small, beneath a large cache that is flushed": lambda rng: _plus(
        _steady(2), _saw(rng.uniform(0.15, 0.3), rng.random(), 200)
    ),
    "beneath spikes": lambda rng: _plus(_steady(100), _spikes(rng)),
    "a buffer that doubles": _doubling,
}


def _arena(rng):
    return _steps([rng.uniform(0.02, 0.1), rng.uniform(0.15, 0.4), 1], [20, 40, 80])


def _held_and_flushed(rng):
    phase = rng.random()
    return lambda t: 200 * min(1, max(0, (t + phase) % 1 * 2 - 0.5))


def _wave(rng):
    phase = rng.random()
    return lambda t: 50 * min(1, max(-1, 1.5 * math.sin(2 * math.pi * (t + phase))))


def _borrowed(rng):
    phase = rng.random()
    return lambda t: 200 * ((t + phase) % 1 < 0.3)


BOUNDED = {
    "a one-off step": lambda rng: _steps([1], [rng.uniform(10, 2000)]),
    "an arena that doubles three times": _arena,
    "a cache that fills to its limit": lambda rng: _filling(rng.uniform(50, 2000), 1),
    "a cache that fills ever more slowly": lambda rng: _saturating(rng.uniform(50, 2000)),
    "a cache that fills, holds and is emptied": _held_and_flushed,
    "a pool that swells and shrinks": _wave,
    "a buffer that is borrowed and returned": _borrowed,
    "a small cache that is flushed when full": lambda rng: _saw(1, rng.random(), 2),
    "a large cache that is flushed when full": lambda rng: _saw(1, rng.random(), 200),
}


def replay(shape, seed, *, seconds=60, interval_s=1, periods=1, heap=True, rate=100):
    """Give the series that a soak would record, with the gauges' noise as real soaks show it.

    Resident memory moves in pages, wanders, and hides whatever fits in the heap's free space.
    """
    rng = random.Random(seed)
    held = shape(rng)
    unit = ALLOWED_PER_REQUEST * rate * seconds
    free, wander, requests, points = rng.uniform(0, 3 * 2**20), 0, 0, []
    for index in range(1, round(seconds / interval_s) + 1):
        t_s = index * interval_s
        requests += round(rng.gauss(rate * interval_s, math.sqrt(rate * interval_s)))
        size = unit * held(periods * t_s / seconds)
        wander = min(24, max(0, wander + rng.choice([-8, -1, 0, 0, 0, 1, 3])))
        usage = Usage(
            rss_bytes=BASE + PAGE * (math.ceil(max(0, size - free) / PAGE) + wander),
            heap_bytes=round(BASE / 2 + size + rng.uniform(0, 2048)) if heap else None,
        )
        series.append(points, Point(t_s=t_s, requests=requests, usage=usage))
    return points
