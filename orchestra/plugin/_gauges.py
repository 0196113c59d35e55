"""What a plugin can read from its device while it is under load."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Gauge:
    """A gauge is one figure of one device, which Orchestra reads about once a second."""

    name: Literal["utilisation", "power", "temperature", "clock", "memory"]
    """Their units are a share from 0 to 1, watts, degrees Celsius, hertz and bytes."""
    source: str
    """It names the device, such as `GPU.0`. Sessions that give the same source share its gauges."""
    read: Callable[[], float | None]
    """It gives None, never zero, when there is no reading."""
    cumulative: bool = False
    """Set it if `read` gives a running total of which the gauge is the rate: busy seconds, or joules."""
    whole_device: bool = True
    """Clear it if the figure leaves out what other programs do on the device."""
