"""What `orchestra providers` found."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra.plugin import Finding


@dataclass(kw_only=True)
class DeviceStatus:
    name: str
    present: bool
    reason: str = ""
    hint: str = ""


@dataclass(kw_only=True)
class ProviderStatus:
    name: str
    status: str = "broken"
    """`present`, `absent` or `broken`."""
    summary: str = ""
    plugin: str = ""
    runtime_name: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    devices: list[DeviceStatus] = field(default_factory=list)
    compiler: DeviceStatus | None = None
    """Whether it can compile here for chips that are absent. It is None if it lists no chip."""
    findings: list[Finding] = field(default_factory=list)
