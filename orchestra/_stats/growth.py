"""How much a series of readings has grown: at most, and at least.

Neither is a fitted slope, which reads a late start or stairs as nearly flat, and a cache as a leak.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

Allowed = Callable[[int, int], float]
"""Gives the growth that is allowed from one reading to another."""
Clocks = Sequence[Callable[[int, int], float]]
"""Each gives how far apart two readings are, in its own unit: time, or requests."""

_QUARTERS = 4
# A cache that fills exponentially falls below this once the run is as long as its time constant.
_SLOWING = 0.8
_STEADY = 0.9
_LEAST_HELD = 3
_MOST_SPIKES = 5


@dataclass(frozen=True)
class Rise:
    amount: float
    start: int
    end: int
    step: tuple[int, float] | None = None
    """The place and size of a one-off step, which `amount` leaves out."""
    swing: float = 0.0
    """If it is measured between the low points of a series that rises and falls, how far that falls."""


def ceilings(values: Sequence[float], noise: float) -> list[Rise]:
    """Give upper bounds on the growth in the later half. Each holds by itself."""
    half, last = _middle(values), len(values) - 1
    found = [Rise(greatest_rise(_without_greatest_fall(values[half:])), half, last)]
    if step := _one_off_step(values, noise):
        at, size = step
        level = [*values[half:at], values[at - 1], *(value - size for value in values[at + 1 :])]
        found.append(Rise(greatest_rise(_without_greatest_fall(level)), half, last, step=step))
    if between_lows := _ceiling_of_swings(values, noise):
        found.append(between_lows)
    return found


def greatest_rise(values: Sequence[float]) -> float:
    return max(value - low for value, low in zip(values, itertools.accumulate(values, min), strict=True))


def ends_rising(values: Sequence[float], noise: float, allowed: Allowed) -> bool:
    """Whether the last readings break new ground too fast, which the later half as a whole would dilute."""
    half, last = _middle(values), len(values) - 1
    highs, step = list(itertools.accumulate(values[half:], max)), _one_off_step(values, noise)
    starts = range(max(last - last // _QUARTERS, step[0] + 1 if step else 0), last)
    return any(values[-1] - highs[start - half] > noise + allowed(start, last) for start in starts)


def creeps(values: Sequence[float], allowed: Allowed) -> bool:
    """Whether most readings of the later half rise, and add up to more than is allowed."""
    half, last = _middle(values), len(values) - 1
    rises = sum(after > before for before, after in itertools.pairwise(values[half:]))
    return rises > (last - half) * 2 / 3 and values[last] - values[half] > allowed(half, last)


def floor(values: Sequence[float], noise: float, allowed: Allowed, clocks: Clocks) -> Rise | None:
    """Give growth that is past the allowance and goes on to the end, if there surely is any."""
    return _rising_lows(values, noise, allowed) or _rising_highs(values, noise, allowed, clocks)


def slowing(values: Sequence[float], clocks: Clocks) -> bool:
    """Whether growth falls off through the later half, as it does while a cache fills."""
    return _slows(_highs(values), _middle(values), clocks)


def _middle(values: Sequence[float]) -> int:
    return (len(values) - 1) // 2


def _without_greatest_fall(values: Sequence[float]) -> list[float]:
    """Undo it, so that memory which was given back once does not cancel a leak."""
    falls = [before - after for before, after in itertools.pairwise(values)]
    fall = max(falls)
    at = falls.index(fall) + 1
    return [*values[:at], *(value + max(fall, 0) for value in values[at:])]


def _one_off_step(values: Sequence[float], noise: float) -> tuple[int, float] | None:
    """Find a step in the later half that has held, and has nothing like it anywhere else.

    It may straddle a reading, so it is measured from the one before its place to the one after.
    """
    rises = {at: values[at + 1] - values[at - 1] for at in range(1, len(values) - 1)}
    at = max(rises, key=lambda place: (rises[place], values[place] - values[place - 1]))
    others = max(rise for place, rise in rises.items() if abs(place - at) > 1)
    held = len(values) - at >= max(_LEAST_HELD, len(values) // 10)
    if at > _middle(values) and held and rises[at] > max(noise, 4 * others):
        return at, rises[at]
    return None


def _lows(values: Sequence[float], noise: float) -> tuple[list[int], float]:
    """Give the bottom of each deep fall, and the depth of the deepest. Start-up is left out of that."""
    swing = greatest_rise([-value for value in values[len(values) // 6 :]])
    if swing <= noise:
        return [], 0.0
    lows: list[int] = []
    high, falling = values[0], False
    for at, value in enumerate(values):
        if falling and value < values[lows[-1]]:
            lows[-1] = at
        elif falling and value - values[lows[-1]] > swing / 2:
            high, falling = value, False
        elif not falling and high - value > swing / 2:
            lows.append(at)
            falling = True
        high = max(high, value)
    return [
        at for at in lows if at < len(values) - 1
    ], swing  # A fall at the very end may have further to go.


def _refill(values: Sequence[float], lows: Sequence[int]) -> list[float]:
    """Give how far each low point is from its nearer neighbour. The true low may lie that far beneath it."""
    return [min(values[at - 1], values[at + 1]) - values[at] for at in lows]


def _ceiling_of_swings(values: Sequence[float], noise: float) -> Rise | None:
    lows, swing = _lows(values, noise)
    half = _middle(values)
    lows = lows[max(0, sum(at <= half for at in lows) - 1) :]
    if len(lows) < 2 or lows[-1] < len(values) * 0.6:
        return None
    first, last = lows[0], lows[-1]
    levels = [values[at] for at in lows]
    # Readings that come back to the very same low and high have not missed the turning points.
    early, late = values[len(values) // 6 : half], values[half:]
    if (min(early), max(early)) == (min(late), max(late)):
        return Rise(0, half, len(values) - 1, swing=swing)
    missed = median_low(_refill(values, lows))
    amount = max(max(levels) - min(levels), levels[-1] - levels[0] + missed)
    return Rise(max(amount, max(values[last:]) - max(values[:last])), first, last, swing=swing)


def _rising_lows(values: Sequence[float], noise: float, allowed: Allowed) -> Rise | None:
    """Find a leak beneath a cache: every low is above the one before, and the highs rise with them."""
    lows, swing = _lows(values, noise)
    lows = lows[min(sum(at < _middle(values) for at in lows), max(0, len(lows) - _QUARTERS - 1)) :]
    if len(lows) < 3 or len(values) - lows[-1] > 2 * max(b - a for a, b in itertools.pairwise(lows)):
        return None
    parts = min(_QUARTERS, len(lows) - 1)
    marks = [lows[round((len(lows) - 1) * part / parts)] for part in range(parts + 1)]
    highs = _highs(values)
    margin = (noise + max(_refill(values, lows))) / parts
    rising = all(
        values[end] - values[start] > allowed(start, end) + margin and highs[end] > highs[start]
        for start, end in itertools.pairwise(marks)
    )
    return Rise(values[marks[-1]] - values[marks[0]], marks[0], marks[-1], swing=swing) if rising else None


def _rising_highs(values: Sequence[float], noise: float, allowed: Allowed, clocks: Clocks) -> Rise | None:
    """Find new highs in each quarter of the later half, the end (a late start) or the whole (stairs)."""
    highs, last = _highs(values), len(values) - 1
    # Readings catch a cache nearer to full on some rounds than on others, which looks like new highs.
    lows = _lows(values, noise)[0]
    swings = len(lows) > _MOST_SPIKES or bool(_lows(_without_spikes(values), noise)[0])
    noise += 2 * max(_refill(values, lows), default=0) if swings else 0
    for start in _starts(highs, stairs=not swings):
        paces, amount = _paces(highs, start, allowed), highs[last] - highs[start]
        least = min(highs[b] - highs[a] for a, b in _quarters(start, last))
        # The second least, since one step must neither make a leak nor hide one.
        if min(paces) <= 0.5 or sorted(paces)[1] <= 1 or least <= noise / 8:
            continue
        ground = max(values[start:]) - max(values[: start + 1]) if swings else amount
        if min(amount, ground) <= noise + allowed(start, last):
            continue
        if start <= _middle(values) and _slows(highs, start, clocks):
            continue
        notable = least / (last - start)
        rose_at = [start, *(at for at in range(start + 1, last + 1) if highs[at] - highs[at - 1] > notable)]
        goes_on = last - rose_at[-1] <= max(after - at for at, after in itertools.pairwise(rose_at))
        if goes_on and values[-1] > highs[last] - amount / 2:
            at, size = _one_off_step(values, noise) or (0, 0)
            return Rise(amount - size if at > start else amount, start, last)
    return None


def _starts(highs: Sequence[float], *, stairs: bool) -> Iterator[int]:
    last, half = len(highs) - 1, _middle(highs)
    yield half
    length = last // _QUARTERS
    while length >= _QUARTERS:
        start = last - length
        if highs[last] - highs[start] > 2 * (highs[start] - highs[start - length]):
            yield start
        length = length * 2 // 3
    if stairs and sum(before == after for before, after in itertools.pairwise(highs)) > half:
        yield 0


def _without_spikes(values: Sequence[float]) -> list[float]:
    """Leave out whatever is given back within two readings. The first is kept, since it may be no spike."""
    return [values[0], *(min(values[at : at + 3]) for at in range(1, len(values)))]


def _highs(values: Sequence[float]) -> list[float]:
    return list(itertools.accumulate(_without_spikes(values), max))


def _quarters(start: int, end: int) -> Iterator[tuple[int, int]]:
    return itertools.pairwise(
        start + round((end - start) * part / _QUARTERS) for part in range(_QUARTERS + 1)
    )


def _paces(highs: Sequence[float], start: int, allowed: Allowed) -> list[float]:
    """Give the growth in each quarter from `start` on, as a multiple of what is allowed there."""
    quarters = _quarters(start, len(highs) - 1)
    return [(highs[b] - highs[a]) / max(allowed(a, b), 1e-6 * (b - a)) for a, b in quarters]


def _slows(highs: Sequence[float], start: int, clocks: Clocks) -> bool:
    """A leak on each request slows by the hour whenever the host does, but stays steady by the request."""
    by_clock = [_paces(highs, start, clock) for clock in clocks]
    if any(min(paces) > _STEADY * max(paces) for paces in by_clock):
        return False
    return any(paces[2] < _SLOWING * paces[0] and paces[3] < _SLOWING * paces[1] for paces in by_clock)
