"""NVIDIA's RTX GPUs, through the TensorRT-RTX plugin provider."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from orchestra.plugin import (
    ABSENT,
    Allocation,
    ChainEntry,
    Chip,
    CompileRoute,
    Explanation,
    Finding,
    Gauge,
    Host,
    LogLine,
    ModelFormats,
    ModelInfo,
    Node,
    Plan,
    ProviderInfo,
    ProviderSetup,
    SessionResources,
    Settings,
    Tensor,
    Translation,
    cache_in_use,
    hookimpl,
)
from orchestra_cuda import devices, memory, rules, streams
from orchestra_cuda.options import STREAM, as_strings
from orchestra_tensorrt.catalogue import FINDINGS
from orchestra_tensorrt.formats import FORMATS
from orchestra_tensorrt.profiles import Profiles
from orchestra_tensorrt_rtx import installation, reasons
from orchestra_tensorrt_rtx.options import (
    CHIPS,
    GRAPH,
    NOT_PASSED_ON,
    OPTIONS,
    PROFILES,
    RUNTIME_NAME,
    TARGET,
)

_PROFILES = Profiles(PROFILES)
_NEEDS = {"nv_profiling_output_file": ("nv_enable_profiling",)}


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=RUNTIME_NAME,
        summary="NVIDIA's RTX GPUs, through TensorRT-RTX",
        devices=devices.KINDS,
        options=OPTIONS,
        findings=FINDINGS,
        takes_library=True,
        routine_warnings=(
            "Unable to get producer node for OrtValueInfo",
            "[NvTensorRTRTX EP] TensorRT nodes are not consolidated",
            "[TensorRT EP] No graph will run",  # The report says so.
        ),
    )


@hookimpl
def orchestra_describe_formats() -> ModelFormats:
    return FORMATS


@hookimpl
def orchestra_list_chips() -> tuple[Chip, ...]:
    return CHIPS


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    yield installation.find(settings.library)


@hookimpl
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    if findings := devices.check_name(settings):
        return findings
    settings = replace(settings, library=settings.library or "TensorRT-RTX")  # It is never built in.
    return [
        *_check_presence(settings, host),
        *_check_options(settings),
        *streams.check(settings, host),
        *memory.check(RUNTIME_NAME, settings, host),
        *rules.check_raw_options(RUNTIME_NAME, settings, OPTIONS, (*PROFILES, GRAPH, TARGET)),
        *rules.check_graph_capture(GRAPH, settings, model),
        # Unlike TensorRT, it compiles a model with no profile as it loads.
        *(finding for finding in _PROFILES.check(settings, model) if finding.code != "no_profile"),
    ]


@hookimpl
def orchestra_translate_options(settings: Settings, model: ModelInfo, host: Host) -> Translation:
    own = {name: value for name, value in settings.options.items() if name not in NOT_PASSED_ON}
    # Some builds capture a graph unless they are told not to.
    strings = as_strings({GRAPH: False, **own, **_PROFILES.strings(settings, model)})
    device = devices.listed(RUNTIME_NAME, settings, host)
    return Translation(
        chain=(ChainEntry(name=RUNTIME_NAME, options=strings, devices=(device,) if device else ()),),
        input_shapes=_PROFILES.bounds(settings),
        precision="tf32",
        replays_buffers=bool(own.get(GRAPH)),
        compile=CompileRoute(needs_renaming=True),
    )


@hookimpl
@contextmanager
def orchestra_open_session(plan: Plan) -> Iterator[SessionResources]:
    with streams.open_resources(plan) as resources:
        # Without the flag, the address is passed over.
        late = {name: {**options, f"has_{STREAM}": "1"} for name, options in resources.options.items()}
        yield replace(resources, options=late)


@hookimpl
def orchestra_explain_placement(plan: Plan, nodes: tuple[Node, ...], log: tuple[LogLine, ...]) -> Explanation:
    return reasons.explain(plan, nodes, log)


@hookimpl
def orchestra_plan_allocation(settings: Settings, tensors: tuple[Tensor, ...]) -> Allocation:
    return Allocation.uniform(tensors, settings.memory, run_waits=True)


@hookimpl
def orchestra_open_gauges(plan: Plan) -> AbstractContextManager[list[Gauge]]:
    from orchestra_cuda import gauges

    return gauges.open_gauges(devices.index(plan.settings))


def _check_presence(settings: Settings, host: Host) -> Iterator[Finding]:
    for finding in devices.check_presence(RUNTIME_NAME, settings, host):
        yield replace(finding, hint=installation.NEEDS) if finding.code == ABSENT else finding


def _check_options(settings: Settings) -> Iterator[Finding]:
    options = settings.options
    yield from rules.check_needs(_NEEDS, options, options)
    if TARGET in options and not settings.cross_compile:
        message = "it names a GPU to compile for, and would not be the one that runs"
        hint = "Use it with orchestra compile --unchecked, or remove it."
        yield Finding(code="bad_option", key=f"options.{TARGET}", message=message, hint=hint)
    if options.get(GRAPH) and options.get("nv_enable_profiling"):
        message, hint = "the provider turns CUDA graphs off while it profiles", "Keep one of the two."
        yield Finding(code="conflicting_options", key=f"options.{GRAPH}", message=message, hint=hint)
    if folder := options.get("nv_runtime_cache_path"):
        yield from cache_in_use("options.nv_runtime_cache_path", folder)
