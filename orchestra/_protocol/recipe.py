"""How a session was made, in the runtime's own terms, so that an application can make it the same way."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Recipe:
    environment: dict[str, str]
    """What the plugins set."""
    imports: tuple[str, ...]
    """What the libraries need imported first."""
    libraries: dict[str, str]
    """Path by registration name."""
    attributes: dict[str, str]
    """Python source for the value of each attribute of `SessionOptions`."""
    by_argument: bool
    """Whether the chain goes in the `providers` argument."""
    devices: dict[str, list[tuple[str, int]]]
    """For a provider that is added by device: each one's kind, and its place among those of that kind."""
