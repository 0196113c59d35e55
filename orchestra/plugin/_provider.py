"""What a plugin says of its provider, and what the user asks of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestra.plugin._memory import Memory

ABSENT = "absent"
"""An error with this code means "this provider or device is not here". It lets `if_missing` act."""

Effect = Literal["none", "inconclusive", "interrupted", "fail", "refused", "crashed"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A finding is something to tell the user. An error from a plugin refuses the session."""

    code: str
    message: str
    severity: Literal["error", "warning", "info"] = "error"
    key: str = ""
    """It names the config key at fault. Plugins give it relative to the session: `options.precision`."""
    hint: str = ""
    """It says what to do."""
    effect: Effect | None = field(default=None, compare=False)
    """Orchestra fills this in, from the `FindingKind` of that code."""


@dataclass(frozen=True)
class FindingKind:
    """This is a row of the catalogue of findings: what a code means, and what it does to the verdict."""

    code: str
    effect: Effect
    """Use `inconclusive` if what was asked did not happen, or a figure answers another question.

    An `info` never has an effect, and an `error` never lets the run pass.
    """
    meaning: str
    remedy: str = ""
    as_warning: Effect | None = None
    """For a code that can be an error or a warning, this is the warning's effect."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """This is a row of a provider's option table. Values are checked and converted before any hook runs."""

    name: str
    type: Literal["bool", "int", "size", "string", "path", "list", "any"]
    """A `size` ("2GB") arrives as bytes, a `path` as an absolute path, a `list` as a list of strings.

    An `any` arrives as it was written, for the plugin to check.
    """
    help: str = ""
    default: str = ""
    """The docs show this as the provider's default. An option that the user left out stays out."""
    choices: tuple[str, ...] = ()
    """They match in any letter case; the value arrives spelt as it is here."""
    minimum: int | None = None
    maximum: int | None = None
    aliases: tuple[str, ...] = ()
    secret: bool = False
    """A secret is masked in everything that Orchestra prints or stores."""


@dataclass(frozen=True, kw_only=True)
class ProviderInfo:
    """This describes the provider that a plugin drives."""

    runtime_name: str
    """This is ONNX Runtime's name for the provider, such as `CPUExecutionProvider`."""
    summary: str = ""
    devices: tuple[str, ...] = ()
    """These are kinds of device, the default first. One may have a suffix after `.` or `:`, as in `GPU.1`.

    With none listed, `device` reaches the plugin unchecked.
    """
    options: tuple[Option, ...] = ()
    takes_library: bool = False
    """Set it if the plugin reads `Settings.library`."""
    routine_warnings: tuple[str, ...] = ()
    """A warning that starts with one of these is of no concern to the user, and stays in the log."""
    findings: tuple[FindingKind, ...] = ()
    """These are the plugin's own codes. A warning whose code is not here has no effect on the verdict."""


@dataclass(frozen=True, kw_only=True)
class Chip:
    """This is a chip to compile for, and the settings that choose it under `Settings.cross_compile`."""

    name: str
    """It follows the provider's in `--for PROVIDER:CHIP`, in any letter case."""
    device: str
    options: Mapping[str, str]
    title: str = ""
    """This is the name that it is sold under."""
    aliases: tuple[str, ...] = ()
    current: bool = True
    """A chip that is not current is compiled for only when it is named."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """These are one session's part of the config."""

    name: str = "model"
    purpose: Literal["run", "compile"] = "run"
    cross_compile: bool = False
    """The compiled model will not be loaded, so the device may be absent if the compiler can do without."""
    provider: str = ""
    device: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """They have been checked against the option table, and stand under their main names."""
    raw_options: Mapping[str, str] = field(default_factory=dict)
    """Orchestra adds these to the first provider of the chain."""
    session_config: Mapping[str, str] = field(default_factory=dict)
    """When compiling, this includes the `ep.context_*` entries."""
    run_config: Mapping[str, str] = field(default_factory=dict)
    threads: int | None = None
    """Orchestra limits the runtime's own pool to this. A provider with a pool of its own must too."""
    dims: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Each dimension that the config names takes these values."""
    fixed_dims: Mapping[str, int] = field(default_factory=dict)
    """These of `dims` are fixed in the session."""
    forbids_cpu: bool = False
    """The config says `cpu_nodes = "forbid"`."""
    memory: Memory = "host"
    concurrency: int = 1
    library: str | None = None
    base_dir: str = "."
    """Paths in the config are relative to this folder."""
