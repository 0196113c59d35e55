"""NVIDIA GPUs, through ONNX Runtime's CUDA provider. The TensorRT plugin builds on these modules."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from orchestra.plugin import (
    Allocation,
    Buffer,
    Finding,
    Gauge,
    Host,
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
from orchestra_cuda import devices, installation, memory, rules, streams
from orchestra_cuda.catalogue import FINDINGS
from orchestra_cuda.options import OPTIONS, RUNTIME_NAME, as_strings


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=RUNTIME_NAME,
        summary="NVIDIA GPUs, through CUDA and cuDNN",
        devices=devices.KINDS,
        options=OPTIONS,
        findings=FINDINGS,
        takes_library=True,
    )


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    if settings.library:
        yield installation.find_plugin(RUNTIME_NAME, settings.library)
    else:
        yield installation.find_built_in(cudnn=settings.options.get("enable_cudnn", True))


@hookimpl
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    if findings := devices.check_name(settings):
        return findings
    return [
        *devices.check_presence(RUNTIME_NAME, settings, host),
        *streams.check(settings, host),
        *memory.check(RUNTIME_NAME, settings, host),
        *rules.check_raw_options(RUNTIME_NAME, settings, OPTIONS, ("use_tf32", "enable_cuda_graph")),
        *rules.check_options(settings.options, host),
        *rules.check_graph_capture("enable_cuda_graph", settings, model),
    ]


@hookimpl
def orchestra_translate_options(settings: Settings, host: Host) -> Translation:
    has_tf32 = settings.options.get("use_tf32", True) and devices.is_at_least_ampere(settings, host)
    return Translation(
        chain=(devices.chain_entry(RUNTIME_NAME, as_strings(settings.options), settings, host),),
        precision="tf32" if has_tf32 else "fp32",
        replays_buffers=bool(settings.options.get("enable_cuda_graph")),
    )


@hookimpl
def orchestra_open_session(plan: Plan) -> AbstractContextManager[SessionResources]:
    return streams.open_resources(plan)


@hookimpl
def orchestra_validate_session(facts: SessionFacts) -> list[Finding]:
    return list(streams.check_read_back(facts))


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
