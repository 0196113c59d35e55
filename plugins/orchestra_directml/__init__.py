"""Any DirectX 12 GPU on Windows, through DirectML."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.plugin import (
    ABSENT,
    ChainEntry,
    Finding,
    Host,
    Option,
    ProviderInfo,
    ProviderSetup,
    Settings,
    Translation,
    hookimpl,
)

RUNTIME_NAME = "DmlExecutionProvider"

OPTIONS = (
    Option(name="device_id", type="int", minimum=0, maximum=2**31 - 1, help="The adapter, in DXGI's order."),
    Option(
        name="performance_preference",
        type="string",
        choices=("default", "high_performance", "minimum_power"),
        default="default",
        help="Which of several adapters to prefer.",
    ),
    Option(name="disable_metacommands", type="bool", default="false", help="Use no driver's own kernels."),
)

_CAPTURE = "ep.dml.enable_graph_capture"


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    summary = "DirectX 12 GPUs on Windows, through DirectML"
    return ProviderInfo(runtime_name=RUNTIME_NAME, summary=summary, devices=("GPU", "NPU"), options=OPTIONS)


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    # Two threads in DirectML at once crash the process, even in different sessions.
    yield ProviderSetup(process_wide={"the one session that may use DirectML": settings.name})


@hookimpl
def orchestra_validate(settings: Settings, host: Host) -> Iterator[Finding]:
    options = settings.options
    if RUNTIME_NAME not in host.providers:
        message = f"{host.runtime_package} {host.runtime_version} has no {RUNTIME_NAME}"
        hint = 'On Windows, install onnxruntime-directml in its own environment, and name it: python = "...".'
        yield Finding(code=ABSENT, key="provider", message=message, hint=hint)
    elif settings.device == "NPU" and not any(
        (device.provider, device.type) == (RUNTIME_NAME, "NPU") for device in host.devices
    ):
        yield Finding(code=ABSENT, key="device", message="DirectML lists no NPU", hint='Use device = "GPU".')
    if settings.device not in ("", "GPU", "NPU"):
        hint = "Use GPU or NPU. One of several GPUs is chosen with options.device_id."
        message = f'DirectML has no device named "{settings.device}"'
        yield Finding(code="unknown_device", key="device", message=message, hint=hint)
    if settings.concurrency > 1:
        message = "two lanes in one DirectML session crash the process"
        hint = 'Use one lane. For requests that overlap, use several sessions and run.isolation = "process".'
        yield Finding(code="conflicting_options", key="concurrency", message=message, hint=hint)
    if "device_id" in options and ("performance_preference" in options or settings.device == "NPU"):
        message = 'device_id overrules performance_preference and device = "NPU"'
        yield Finding(code="conflicting_options", key="options.device_id", message=message, hint="Keep one.")
    if settings.memory != "host":
        message = f"Orchestra cannot allocate {settings.memory} memory for DirectML"
        yield Finding(code="unsupported_memory", key="memory", message=message, hint='Use memory = "host".')
    if settings.session_config.get(_CAPTURE, "0") != "0":
        message = "a captured graph needs device memory, which Orchestra cannot allocate for DirectML"
        yield Finding(code="unsupported_option", key=f"session_config.{_CAPTURE}", message=message)
    for name in settings.raw_options:
        message = "DirectML passes over any option that Orchestra does not offer"
        hint = f"Use device, or these in options: {', '.join(option.name for option in OPTIONS)}."
        yield Finding(code="ignored_option", key=f"raw_options.{name}", message=message, hint=hint)


@hookimpl
def orchestra_translate_options(settings: Settings) -> Translation:
    strings = {name: str(value).lower() for name, value in settings.options.items()}
    if settings.device == "NPU":
        strings["device_filter"] = "npu"
    return Translation(
        chain=(ChainEntry(name=RUNTIME_NAME, options=strings, route="providers"),),
        precision="fp16" if settings.device == "NPU" else "fp32",
    )
