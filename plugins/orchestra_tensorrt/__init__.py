"""NVIDIA GPUs, through TensorRT, with the CUDA provider behind it for the nodes that TensorRT leaves."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from orchestra.plugin import (
    Allocation,
    Buffer,
    CompileRoute,
    Explanation,
    Finding,
    Gauge,
    Host,
    LogLine,
    ModelFormats,
    ModelInfo,
    Placement,
    Plan,
    ProviderInfo,
    ProviderSetup,
    SessionFacts,
    SessionResources,
    Settings,
    Tensor,
    Translation,
    hookimpl,
)
from orchestra_cuda import devices, memory, streams
from orchestra_cuda import rules as cuda_rules
from orchestra_cuda.options import RUNTIME_NAME as CUDA
from orchestra_cuda.options import as_strings
from orchestra_tensorrt import dla, files, installation, rules
from orchestra_tensorrt.catalogue import FINDINGS
from orchestra_tensorrt.formats import FORMATS
from orchestra_tensorrt.options import CUDA_PREFIX, DECISIVE, OPTIONS, PROFILES, RUNTIME_NAME, cuda_options
from orchestra_tensorrt.profiles import Profiles

_PROFILES = Profiles(PROFILES)


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=RUNTIME_NAME,
        summary="NVIDIA GPUs, through TensorRT and then CUDA",
        devices=devices.KINDS,
        options=OPTIONS,
        findings=FINDINGS,
        takes_library=True,
    )


@hookimpl
def orchestra_describe_formats() -> ModelFormats:
    return FORMATS


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    yield installation.find(settings.library)


@hookimpl
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    if findings := devices.check_name(settings):
        return findings
    return [
        *devices.check_presence(RUNTIME_NAME, settings, host),
        *streams.check(settings, host),
        *memory.check(RUNTIME_NAME, settings, host),
        *cuda_rules.check_raw_options(RUNTIME_NAME, settings, OPTIONS, DECISIVE),
        *cuda_rules.check_options(cuda_options(settings.options), host, CUDA_PREFIX),
        *cuda_rules.check_graph_capture("trt_cuda_graph_enable", settings, model),
        *rules.check(settings, model, host),
        *files.check(settings, model),
        *_PROFILES.check(settings, model),
    ]


@hookimpl
def orchestra_translate_options(settings: Settings, model: ModelInfo, host: Host) -> Translation:
    own = {name: value for name, value in files.resolve(settings, model).items() if name.startswith("trt_")}
    shapes = _PROFILES.strings(settings, model)
    chain = [devices.chain_entry(RUNTIME_NAME, as_strings(own | shapes), settings, host)]
    if rules.has_cuda_behind(settings, host):
        chain.append(devices.chain_entry(CUDA, as_strings(cuda_options(settings.options)), settings, host))
    return Translation(
        chain=tuple(chain),
        input_shapes=_PROFILES.bounds(settings),
        precision=rules.precision(settings, host),
        replays_buffers=bool(settings.options.get("trt_cuda_graph_enable")),
        compile=CompileRoute(method="session", needs_request=_PROFILES.builds_late(settings, model)),
    )


@hookimpl
@contextmanager
def orchestra_open_session(plan: Plan) -> Iterator[SessionResources]:
    files.make_folders(plan.translation.chain[0].options)
    with streams.open_resources(plan) as resources:
        yield resources


@hookimpl
def orchestra_validate_session(facts: SessionFacts) -> list[Finding]:
    return [*streams.check_read_back(facts), *rules.check_placement(facts)]


@hookimpl
def orchestra_explain_placement(plan: Plan, log: tuple[LogLine, ...]) -> Explanation | None:
    return dla.explain(log) if plan.settings.options.get("trt_dla_enable") else None


@hookimpl
def orchestra_plan_allocation(settings: Settings, tensors: tuple[Tensor, ...]) -> Allocation:
    return memory.plan(settings, tensors)


@hookimpl
def orchestra_open_buffer(tensor: Tensor, placement: Placement) -> AbstractContextManager[Buffer]:
    return memory.open_pinned(tensor, placement)


@hookimpl
def orchestra_open_gauges(plan: Plan) -> AbstractContextManager[list[Gauge]]:
    from orchestra_cuda import gauges

    return gauges.open_gauges(devices.index(plan.settings))
