"""ONNX Runtime's own CPU provider."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.plugin import (
    Allocation,
    ChainEntry,
    Finding,
    Gauge,
    ModelFormats,
    ProviderInfo,
    Settings,
    Tensor,
    Translation,
    hookimpl,
)

_NAME = "CPUExecutionProvider"


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(runtime_name=_NAME, summary="ONNX Runtime's own CPU kernels", devices=("CPU",))


@hookimpl
def orchestra_describe_formats() -> ModelFormats:
    # On x64 without VNNI, products of uint8 and full-range int8 saturate.
    return ModelFormats(wide_activations="uint16", reduce_range=True)


@hookimpl
def orchestra_validate(settings: Settings) -> list[Finding]:
    findings = [
        Finding(
            code="ignored_option",
            key=f"raw_options.{name}",
            message=f'the CPU provider has no options, so "{name}" would be ignored',
            hint="Remove it. The CPU provider is tuned with threads, session_options and session_config.",
        )
        for name in settings.raw_options
    ]
    if settings.device not in ("", "CPU"):
        message = f'{_NAME} has no device named "{settings.device}"'
        hint = "It has one, CPU. To choose cores, start Orchestra under taskset or the like."
        findings.append(Finding(code="unknown_device", key="device", message=message, hint=hint))
    if settings.memory != "host":
        findings.append(
            Finding(
                code="host_memory",
                severity="info",
                key="memory",
                message=f"on the CPU provider, {settings.memory} memory is ordinary host memory",
            )
        )
    return findings


@hookimpl
def orchestra_translate_options() -> Translation:
    return Translation(chain=(ChainEntry(name=_NAME),))


@hookimpl
def orchestra_plan_allocation(tensors: tuple[Tensor, ...]) -> Allocation:
    return Allocation.uniform(tensors, "host", reads_host_memory=True)


@hookimpl
@contextmanager
def orchestra_open_gauges() -> Iterator[list[Gauge]]:
    from orchestra_cpu import gauges

    yield gauges.find()
