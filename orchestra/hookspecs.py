"""The hooks that a provider plugin may implement, in calling order.

A hook names only the arguments that it wants. Returning None asks for Orchestra's default. All but the
`open` hooks are pure: they touch no hardware and do not import ONNX Runtime.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

import pluggy

from orchestra.plugin import (
    Allocation,
    Buffer,
    Chip,
    Explanation,
    Finding,
    Gauge,
    Host,
    LogLine,
    ModelFormats,
    ModelInfo,
    Node,
    Placement,
    Plan,
    ProviderInfo,
    ProviderSetup,
    SessionFacts,
    SessionResources,
    Settings,
    Tensor,
    Translation,
)

_hookspec = pluggy.HookspecMarker("orchestra")(firstresult=True)


@_hookspec
def orchestra_describe_provider() -> ProviderInfo | None:
    """Name the provider, its devices and its options. This is the one required hook."""


@_hookspec
def orchestra_list_chips() -> Sequence[Chip] | None:
    """Name the chips that the provider can compile for without having them, for `orchestra targets`."""


@_hookspec
def orchestra_describe_formats(settings: Settings) -> ModelFormats | None:
    """Say which shapes, types and quantisations the device takes, for `orchestra adapt`."""


@_hookspec
def orchestra_open_provider(settings: Settings) -> AbstractContextManager[ProviderSetup] | None:
    """In the worker, before the runtime is imported: say what to set up, or why the provider is absent."""


@_hookspec
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> Sequence[Finding] | None:
    """Find mistakes before the model loads. Report a missing device with the code `ABSENT`."""


@_hookspec
def orchestra_translate_options(settings: Settings, model: ModelInfo, host: Host) -> Translation | None:
    """Give the strings for the runtime. By default each option is passed on under its own name."""


@_hookspec
def orchestra_open_session(plan: Plan) -> AbstractContextManager[SessionResources] | None:
    """In the worker: hold what the session needs. The context is left after the session is destroyed."""


@_hookspec
def orchestra_validate_session(plan: Plan, facts: SessionFacts) -> Sequence[Finding] | None:
    """Check the live session. An error fails it."""


@_hookspec
def orchestra_explain_placement(
    plan: Plan, nodes: tuple[Node, ...], log: tuple[LogLine, ...], resources: SessionResources
) -> Explanation | None:
    """In the worker, once the model has loaded: say why nodes are on the CPU, or that more of them are.

    `log` is what was printed during the load. If the first requests log a warning, it is called again with
    their lines, and only its findings are used. It may read a report that the provider wrote. It is also
    called after a compile that is not loaded, with no resources. If that failed, its error ends `log`.
    """


@_hookspec
def orchestra_plan_allocation(
    settings: Settings, tensors: tuple[Tensor, ...], host: Host
) -> Allocation | None:
    """Place each input and output. The default is `Allocation.uniform(tensors, settings.memory)`.

    Set `read_back` if a run returns before its work ends and there is no other way to wait for it.
    """


@_hookspec
def orchestra_open_buffer(
    tensor: Tensor, placement: Placement, resources: SessionResources
) -> AbstractContextManager[Buffer] | None:
    """In the worker: allocate a buffer whose placement has `plugin_buffer` set."""


@_hookspec
def orchestra_open_gauges(plan: Plan) -> AbstractContextManager[list[Gauge]] | None:
    """Say what can be read from the session's device while it is under load.

    It is called in Orchestra's own interpreter, beside the worker, so that no reading delays a request. A run
    of a few requests ends without calling it. If it or a gauge raises, the run goes on with a warning.
    """
