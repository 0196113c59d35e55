"""Durations and sizes, as people write and read them."""

from __future__ import annotations

import math
import re
from decimal import Decimal

NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"

SECONDS_PER_UNIT = {
    name: Decimal(seconds)
    for seconds, names in {
        "1e-9": "ns nsec nanosecond nanoseconds",
        "1e-6": "us \u00b5s \u03bcs usec microsecond microseconds",
        "1e-3": "ms msec msecs millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for name in names.split()
}
_BYTES_PER_UNIT = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}
_TIME_SCALES = (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600), ("d", 86400))
_SIZE_SCALES = tuple((unit, 1024**power) for power, unit in enumerate(("B", "KB", "MB", "GB", "TB")))
_PREFIXES = {prefix: Decimal(1000) ** power for power, prefix in enumerate(("µ", "m", "", "k", "M", "G"), -2)}
_EXAMPLES = {"W": "15W", "J": "5mJ", "Hz": "1.2GHz"}
_PART = re.compile(rf"\s*({NUMBER})\s*([a-z\u00b5\u03bc]*)\s*")


def parse_duration(value: str | float) -> float:
    """Give the seconds in `30`, "30 s", "250ms" or "1h30m". A bare number is seconds."""
    problem = ValueError(
        f'{value!r} is not a duration: write seconds, or a number and a unit, as in "250ms", "1.5s", '
        '"1h30m" or "2 days"'
    )
    text = str(value).strip().lower()
    if re.fullmatch(NUMBER, text):
        return float(text)
    # Decimals keep "1.1ms" equal to 0.0011, which matters at the edge of a threshold.
    total, position, last_unit = Decimal(0), 0, Decimal(math.inf)
    while part := _PART.match(text, position):
        unit = SECONDS_PER_UNIT.get(part[2])
        if unit is None or unit >= last_unit:
            raise problem
        total, position, last_unit = total + Decimal(part[1]) * unit, part.end(), unit
    if not text or position < len(text):
        raise problem
    return float(total)


def parse_size(value: str | int) -> int:
    """Give the bytes in `4096` or "2GB". KB, MB and GB are powers of 1024, like KiB, MiB and GiB."""
    part = _PART.fullmatch(str(value).lower())
    if part and part[2] in _BYTES_PER_UNIT:
        unit = _BYTES_PER_UNIT[part[2]]
        size = Decimal(part[1]) * unit
        if unit > 1 or size == int(size):
            return int(size)
    raise ValueError(
        f'{value!r} is not a size: write whole bytes, or a number and a unit, as in "512MB" or "1.5GB" '
        "(KB, MB and GB are powers of 1024, like KiB, MiB and GiB)"
    )


def parse_metric(text: str, unit: str) -> float:
    """Give the watts in "15W" or "500 mW", and likewise for any `unit`. Only the prefix's case matters."""
    match = re.fullmatch(rf"({NUMBER})\s*([u\u03bcK{''.join(_PREFIXES)}]?)(?i:{unit})", text)
    if not match:
        raise ValueError(f'{text!r} is not in {unit}: write a number and a unit, as in "{_EXAMPLES[unit]}"')
    prefix = {"u": "µ", "\u03bc": "µ", "K": "k"}.get(match[2], match[2])
    return float(Decimal(match[1]) * _PREFIXES[prefix])


def format_duration(seconds: float) -> str:
    """Three significant figures, in the largest unit that fits."""
    return _scaled(seconds, _TIME_SCALES) if seconds and math.isfinite(seconds) else f"{seconds:g} s"


def format_size(size_bytes: float) -> str:
    """Three significant figures, in powers of 1024."""
    return _scaled(size_bytes, _SIZE_SCALES)


def format_metric(value: float, unit: str) -> str:
    """Three significant figures, with the metric prefix that fits."""
    scales = tuple((prefix + unit, float(size)) for prefix, size in _PREFIXES.items())
    return _scaled(value, scales) if value else f"0 {unit}"


def _scaled(value: float, scales: tuple[tuple[str, float], ...]) -> str:
    # The margin shows 0.9999 s as "1 s", not "1000 ms".
    fitting = [scale for scale in scales if abs(value) >= scale[1] * 0.9995]
    unit, size = fitting[-1] if fitting else scales[0]
    number = value / size
    return f"{number:.0f} {unit}" if abs(number) >= 100 else f"{number:.3g} {unit}"
