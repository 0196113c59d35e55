"""What is decided about a session, and what it says of itself once it is live."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from orchestra.plugin._host import Device, Host
from orchestra.plugin._model import ModelInfo
from orchestra.plugin._provider import Settings

Precision = Literal["fp32", "tf32", "fp16", "bf16", "quantised"]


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
    needs_renaming: bool = False
    """Set it if its files' names ignore the compiled model's, so that two chips' files would collide."""


@dataclass(frozen=True, kw_only=True)
class Approximation:
    """An approximation is an error that a provider is known to make in one operator."""

    operator: str
    """Give its type, such as "Tanh". That covers its QLinear form too."""
    error: float
    """This is the most by which an element is off, as a share of the result's range."""
    when: Literal["always", "8-bit", "16-bit", "wide weights"] = "always"
    """It may hold only for activations of one width, or for uint8 weights that no int8 can hold."""
    share_of: Literal["result", "input"] = "result"
    """A table's error may go by the range of its quantised input. A float input then has none."""
    fixed_range: tuple[float, float] | None = None
    """The device's quantised result spans this, whatever the model says. Signed types centre it on zero."""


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
    function_bits: int | None = None
    """Give the significant bits of Softmax, Gelu and Sigmoid, if they have fewer than the precision's."""
    approximations: tuple[Approximation, ...] = ()
    """These widen the limits of the layers that have those operators, and of what they feed."""
    replays_buffers: bool = False
    """Set it if the session replays its first request's buffers, as a captured graph does."""
    keeps_state: str = ""
    """Give the key of a setting that makes the provider keep a model's cache itself, and not write it out."""
    compile: CompileRoute | None = None
    """It is None when the provider cannot compile."""
    context_sources: tuple[str, ...] = ()
    """The provider loads EPContext nodes whose `source` is one of these, or its own name."""
    simulated: bool = False
    """Set it for a simulator, whose timings are no device's. A virtual device counts as one by itself."""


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
