"""Hosts to plan for, in place of real ones."""

from __future__ import annotations

from dataclasses import replace

from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra.plugin import Device, Host

_PLATFORMS = {"Linux": "x86_64", "Windows": "AMD64", "Darwin": "arm64"}
_OLDEST_RUNTIME = "1.23.0"


def assumed_hosts(*devices: Device) -> tuple[Host, ...]:
    """A Linux, a Windows and a macOS host that list `devices`, and on which the provider is assumed to be."""
    host = Host(
        runtime_version=_OLDEST_RUNTIME,
        providers=tuple(dict.fromkeys([CPU_PROVIDER, *(device.provider for device in devices)])),
        devices=devices,
        assumed=True,
    )
    return tuple(replace(host, system=system, machine=machine) for system, machine in _PLATFORMS.items())
