"""The machine and runtime that a session would run on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestra.plugin._memory import Memory


@dataclass(frozen=True, kw_only=True)
class Device:
    """This is a device that the runtime lists for a provider."""

    provider: str
    type: str
    """It is `CPU`, `GPU` or `NPU`."""
    index: int = 0
    """This is its place in the runtime's list."""
    vendor: str = ""
    registration: str = ""
    """It names the one of `ProviderSetup.libraries` that lists the device, and is empty for a built-in."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    memory: tuple[Memory, ...] = ()
    """It can allocate these kinds of memory, besides host memory."""


@dataclass(frozen=True, kw_only=True)
class Host:
    """A host is the machine and runtime that a session would run on."""

    system: str = "Linux"
    machine: str = "x86_64"
    runtime_version: str = ""
    runtime_package: str = "onnxruntime"
    providers: tuple[str, ...] = ()
    """These are built into the runtime or registered with it. Being listed does not mean that one loads."""
    devices: tuple[Device, ...] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    """This plugin's `orchestra_open_provider` found these."""
    assumed: bool = False
    """Plan as if the provider and device were here, whatever the other fields say."""

    def is_older_than(self, major: int, minor: int) -> bool:
        """Say whether the runtime is known to be older than a release. An assumed host's never is."""
        match = re.match(r"([0-9]+)\.([0-9]+)", self.runtime_version)
        return match is not None and not self.assumed and (int(match[1]), int(match[2])) < (major, minor)


@dataclass(frozen=True, kw_only=True)
class ProviderSetup:
    """This says what Orchestra must do before it imports the runtime, or why the provider is absent."""

    environment: Mapping[str, str] = field(default_factory=dict)
    libraries: Mapping[str, str] = field(default_factory=dict)
    """Orchestra registers these plugin provider libraries. Give each path under its registration name."""
    imports: tuple[str, ...] = ()
    """These modules are imported after the runtime, and before the libraries are registered."""
    process_wide: Mapping[str, str] = field(default_factory=dict)
    """The provider has one value of each for its whole process, so sessions that share one must agree."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Versions and the like go here. They reach the pure hooks as `Host.facts` and key the compile cache."""
    absent: str = ""
    hint: str = ""
    """It says how to get an absent provider."""
