"""What a provider plugin imports: `hookimpl`, the data that hooks take and give, and two helpers.

The hooks themselves are in `orchestra.hookspecs`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pluggy

__all__ = [
    "ABSENT",
    "Allocation",
    "Buffer",
    "ChainEntry",
    "CompileRoute",
    "ContextNode",
    "Device",
    "Finding",
    "Host",
    "ModelInfo",
    "Option",
    "Placement",
    "Plan",
    "ProviderInfo",
    "ProviderSetup",
    "SessionFacts",
    "SessionResources",
    "Settings",
    "Tensor",
    "Translation",
    "hookimpl",
    "library_stamp",
    "nearest",
]

hookimpl = pluggy.HookimplMarker("orchestra")

ABSENT = "absent"
"""An error with this code means "this provider or device is not here". It lets `if_missing` act."""

Memory = Literal["host", "pinned", "device"]
Precision = Literal["fp32", "tf32", "fp16", "bf16", "quantised"]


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


@dataclass(frozen=True, kw_only=True)
class Settings:
    """These are one session's part of the config."""

    name: str = "model"
    purpose: Literal["run", "compile"] = "run"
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
    memory: Memory = "host"
    concurrency: int = 1
    library: str | None = None
    base_dir: str = "."
    """Paths in the config are relative to this folder."""


@dataclass(frozen=True, kw_only=True)
class Tensor:
    """This is an input or an output of a model."""

    name: str
    role: Literal["input", "output"]
    dtype: str
    """This is ONNX's name for the element type, in lower case: `float`, `int64`, `string`, `bfloat16`."""
    shape: tuple[int | str | None, ...] | None
    """Each dimension is a size, a name, or None when it has neither. An unknown rank is None."""
    kind: Literal["tensor", "sequence", "map", "sparse"] = "tensor"
    optional: bool = False

    @property
    def bindable(self) -> bool:
        """Say whether this is a plain tensor of numbers. A model with any other kind runs unbound."""
        return self.kind == "tensor" and not self.optional and self.dtype != "string"

    @property
    def static(self) -> bool:
        """Say whether it is bindable and its every dimension is known."""
        known = self.shape is not None and all(isinstance(size, int) and size >= 0 for size in self.shape)
        return self.bindable and known


@dataclass(frozen=True, kw_only=True)
class ContextNode:
    """An EPContext node is a part of the model that a provider has already compiled."""

    source: str
    binary: str | None = None
    """This file holds the compiled code. It is None when the code is embedded or held by another node."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """This holds what the model file says of itself, and the shapes that it will be given."""

    path: str = ""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    operators: Mapping[str, int] = field(default_factory=dict)
    """It counts the nodes of each operator, subgraphs included."""
    opset: int | None = None
    contexts: tuple[ContextNode, ...] = ()
    feeds: tuple[Mapping[str, tuple[int, ...]], ...] = ()
    """It holds the shape of each tensor input, for each set of inputs that requests rotate through."""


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


@dataclass(frozen=True, kw_only=True)
class ProviderSetup:
    """This says what Orchestra must do before it imports the runtime, or why the provider is absent."""

    environment: Mapping[str, str] = field(default_factory=dict)
    libraries: Mapping[str, str] = field(default_factory=dict)
    """Orchestra registers these plugin provider libraries. Give each path under its registration name."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Versions and the like go here. They reach the pure hooks as `Host.facts` and key the compile cache."""
    absent: str = ""
    hint: str = ""
    """It says how to get an absent provider."""


@dataclass(frozen=True, kw_only=True)
class ChainEntry:
    """This is one provider of a session, with the exact strings that it is given."""

    name: str
    options: Mapping[str, str] = field(default_factory=dict)
    devices: tuple[Device, ...] = ()
    """Give some of `Host.devices`. With none given, Orchestra takes the first that is listed under `name`."""
    route: Literal["session_options", "providers"] = "session_options"
    """A built-in provider is added by `SessionOptions.add_provider`, or by the `providers` argument.

    The first entry decides for the chain. A provider with a listed device is always added by that device.
    """


@dataclass(frozen=True, kw_only=True)
class CompileRoute:
    """This says how a provider writes an EPContext model."""

    method: Literal["model_compiler", "session"] = "model_compiler"
    """The model is written by the runtime's `ModelCompiler`, or as a side effect of creating a session."""
    needs_request: bool = False
    """Set it if, with `session`, the context exists only after one request of each shape."""


@dataclass(frozen=True, kw_only=True)
class Translation:
    """A translation is what reaches the runtime."""

    chain: tuple[ChainEntry, ...]
    """The providers stand in order of priority. The runtime itself puts the CPU provider last."""
    session_config: Mapping[str, str] = field(default_factory=dict)
    """These entries are added to the user's own."""
    run_config: Mapping[str, str] = field(default_factory=dict)
    input_shapes: Mapping[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    """It bounds each dimension, from least to greatest, for inputs whose shape the options restrict."""
    precision: Precision = "fp32"
    """This is the lowest precision that the provider may compute in. It sets the default tolerances."""
    replays_buffers: bool = False
    """Set it if the session replays its first request's buffers, as a captured graph does."""
    compile: CompileRoute | None = None
    """It is None when the provider cannot compile."""
    context_sources: tuple[str, ...] = ()
    """The provider loads EPContext nodes whose `source` is one of these, or its own name."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan is everything that is decided about a session before it is created."""

    settings: Settings
    model: ModelInfo
    host: Host
    translation: Translation


@dataclass(frozen=True, kw_only=True)
class SessionResources:
    """These are what a plugin holds open for as long as a session lives."""

    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Late options, such as a stream's address, go here by provider name."""
    wait: Callable[[], object] | None = None
    """It blocks until the device is idle. It is called inside every timed request, from any lane."""
    memory_used_bytes: Callable[[], int] | None = None


@dataclass(frozen=True, kw_only=True)
class SessionFacts:
    """These are what the live session says of itself."""

    providers: tuple[str, ...] = ()
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """They are read back from the session, by provider name."""
    late_options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """`orchestra_open_session` gave these."""
    nodes: Mapping[str, int] | None = None
    """It counts nodes by provider, and is None when the runtime cannot tell."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    """A placement says where one tensor lives."""

    memory: Memory = "host"
    preallocate: bool = False
    """Give an output one fixed buffer. Only a `static` tensor may have one."""
    device_type: str = "cpu"
    """This is the runtime's name for the device to bind to, such as `cuda`.

    Left at `cpu`, pinned and device memory come from the first provider's listed device.
    """
    device_id: int = 0
    plugin_buffer: bool = False
    """Get the buffer from `orchestra_open_buffer`."""


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """An allocation gives each tensor a placement, by name."""

    inputs: Mapping[str, Placement]
    outputs: Mapping[str, Placement]
    reads_host_memory: bool = False
    """Set it if the provider works on host memory in place, so that nothing is re-bound or synchronised."""
    read_back: bool = False
    """End each request by copying its smallest output in device memory to the host.

    Use it if runs return before the work ends, and the provider has no call for `SessionResources.wait`.
    """

    @classmethod
    def uniform(
        cls,
        tensors: tuple[Tensor, ...],
        memory: Memory,
        *,
        device_type: str = "cpu",
        device_id: int = 0,
        plugin_buffer: bool = False,
        reads_host_memory: bool = False,
        read_back: bool = False,
    ) -> Allocation:
        """Put every tensor in `memory`, and pre-allocate the outputs whose size is known.

        An output of unknown size is bound to just the device, or to the host in place of pinned memory.
        """

        def place(tensor: Tensor) -> Placement:
            sized = tensor.static or tensor.role == "input"
            preallocate = tensor.static and tensor.role == "output"
            if memory == "host" or (memory == "pinned" and not sized):
                return Placement(preallocate=preallocate)
            return Placement(
                memory=memory,
                preallocate=preallocate,
                device_type=device_type,
                device_id=device_id,
                plugin_buffer=plugin_buffer and sized,
            )

        return cls(
            inputs={tensor.name: place(tensor) for tensor in tensors if tensor.role == "input"},
            outputs={tensor.name: place(tensor) for tensor in tensors if tensor.role == "output"},
            reads_host_memory=reads_host_memory,
            read_back=read_back,
        )


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """A buffer is memory that a plugin allocated for one tensor."""

    value: object
    """It is an `onnxruntime.OrtValue` of the tensor's shape and type."""


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Give the valid name that `name` may be a misspelling of. A `cutoff` nearer to 1 is stricter."""
    import difflib  # Only a mistake needs it.

    by_lower = {candidate.lower(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def library_stamp(path: Path) -> str:
    """Give text that changes whenever a library is rebuilt, to stand for its version in `facts`."""
    built = path.stat()
    return f"{path.name} ({built.st_size} bytes, modified {built.st_mtime_ns})"
