"""Orchestra's plugin for ONNX Runtime's WebGPU provider."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from orchestra.plugin import (
    ABSENT,
    Allocation,
    ChainEntry,
    Finding,
    Host,
    Option,
    ProviderInfo,
    ProviderSetup,
    Settings,
    Tensor,
    Translation,
    hookimpl,
)

RUNTIME_NAME = "WebGpuExecutionProvider"

OPTIONS = (
    Option(name="preferredLayout", type="string", choices=("NCHW", "NHWC"), help="How images are laid out."),
    Option(name="enableInt64", type="bool", help="Let more nodes on 64-bit integers run on the device."),
)


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=RUNTIME_NAME, summary="Any GPU, through WebGPU", devices=("GPU", "CPU"), options=OPTIONS
    )


@hookimpl
@contextmanager
def orchestra_open_provider() -> Iterator[ProviderSetup]:
    try:
        library = import_module("onnxruntime_ep_webgpu").get_library_path()
    except ImportError:
        yield ProviderSetup(absent="its package is not installed", hint="pip install onnxruntime-ep-webgpu")
    else:
        yield ProviderSetup(libraries={"webgpu": library})


@hookimpl
def orchestra_validate(settings: Settings, host: Host) -> Iterator[Finding]:
    if not host.assumed and not _entry(settings, host).devices:
        hint = 'For a software adapter, use device = "CPU" and set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1.'
        yield Finding(code=ABSENT, key="device", message=f"WebGPU lists no {settings.device}", hint=hint)
    if settings.memory == "pinned":
        hint = 'Use "host" or "device".'
        yield Finding(code="no_pinned_memory", key="memory", message="WebGPU has no pinned memory", hint=hint)
    if settings.concurrency > 1:
        message = "the WebGPU provider crashes when two threads use it at once"
        yield Finding(code="one_lane_only", key="concurrency", message=message, hint="Use concurrency = 1.")


@hookimpl
def orchestra_translate_options(settings: Settings, host: Host) -> Translation:
    # The only CPU that WebGPU lists is a software adapter, which stands in for a GPU.
    return Translation(chain=(_entry(settings, host),), simulated=settings.device == "CPU")


@hookimpl
def orchestra_plan_allocation(settings: Settings, tensors: tuple[Tensor, ...]) -> Allocation:
    # A run returns once its work is queued, and only a copy to the host waits for the queue.
    return Allocation.uniform(tensors, settings.memory, read_back=True)


def _entry(settings: Settings, host: Host) -> ChainEntry:
    listed = [d for d in host.devices if d.provider == RUNTIME_NAME and d.type == settings.device]
    options = {
        name: str(int(value)) if isinstance(value, bool) else value
        for name, value in settings.options.items()
    }
    return ChainEntry(name=RUNTIME_NAME, options=options, devices=tuple(listed[:1]))
