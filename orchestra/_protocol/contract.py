"""Checking a plugin against the contract: what the preparer is asked, and what it found."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestra._protocol.command import Command
from orchestra._protocol.sessions import PluginRef
from orchestra.plugin import Finding, Host, Memory, Settings


@dataclass(frozen=True, kw_only=True)
class Trial:
    plugin: PluginRef
    settings: Settings
    """What every variation starts from."""
    hosts: tuple[Host, ...]


@dataclass(kw_only=True)
class Examined:
    findings: list[Finding] = field(default_factory=list)
    """The code of each is the rule that it concerns."""
    answers: dict[str, str] = field(default_factory=dict)
    """A digest of what each call gave, to compare with another process's."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """For each rule that could not be put to the test, why."""
    memories: list[Memory] = field(default_factory=list)
    """The kinds of memory, other than the host's, that the plugin places tensors in."""


@dataclass(frozen=True, eq=False, repr=False)
class Examine(Command[Examined]):
    trial: Trial


@dataclass(frozen=True, eq=False, repr=False)
class OpenAndLeave(Command[Examined]):
    trial: Trial


@dataclass(frozen=True, eq=False, repr=False)
class WriteModels(Command[None]):
    graphs: dict[str, str]
    """By path, each in ONNX's text format."""
