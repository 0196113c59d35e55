"""Apple's Neural Engine and GPUs, through Core ML."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra.plugin import (
    ABSENT,
    ChainEntry,
    Explanation,
    Finding,
    FindingKind,
    Host,
    LogLine,
    Option,
    Plan,
    ProviderInfo,
    Settings,
    Translation,
    hookimpl,
)
from orchestra_coreml import compute_plan

RUNTIME_NAME = "CoreMLExecutionProvider"

OPTIONS = (
    Option(
        name="ModelFormat",
        type="string",
        choices=("MLProgram", "NeuralNetwork"),
        default="MLProgram (the runtime's own is NeuralNetwork)",
        help="Only an MLProgram says where it runs.",
    ),
    Option(name="RequireStaticInputShapes", type="bool", default="false", help="Take no dynamic node."),
    Option(name="EnableOnSubgraphs", type="bool", default="false", help="Take nodes inside control flow."),
    Option(
        name="SpecializationStrategy",
        type="string",
        choices=("Default", "FastPrediction"),
        default="Default",
        help="FastPrediction loads for longer, for faster requests.",
    ),
    Option(name="AllowLowPrecisionAccumulationOnGPU", type="bool", default="false", help="Sum in fp16."),
    Option(name="ModelCacheDirectory", type="any", help="Refused: its key is the model's path, not content."),
)
FINDINGS = (FindingKind("compute_plan", "none", "How much of its cost Core ML plans on the CPU."),)

_UNITS = {"NPU": "CPUAndNeuralEngine", "GPU": "CPUAndGPU", "ALL": "ALL", "CPU": "CPUOnly"}
_CACHE = "ModelCacheDirectory"


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=RUNTIME_NAME,
        summary="Apple's Neural Engine and GPUs, through Core ML",
        devices=tuple(_UNITS),
        options=OPTIONS,
        findings=FINDINGS,
    )


@hookimpl
def orchestra_validate(settings: Settings, host: Host) -> Iterator[Finding]:
    if RUNTIME_NAME not in host.providers:
        message = f"{host.runtime_package} {host.runtime_version} has no {RUNTIME_NAME}"
        yield Finding(code=ABSENT, key="provider", message=message, hint="It is in onnxruntime for macOS.")
    elif settings.device in ("", "NPU") and host.machine != "arm64":
        message = f"this {host.machine} Mac has no Neural Engine"
        yield Finding(code=ABSENT, key="device", message=message, hint='Use device = "GPU".')
    if settings.device not in ("", *_UNITS):
        message, hint = f'Core ML has no device named "{settings.device}"', f"It has: {', '.join(_UNITS)}."
        yield Finding(code="unknown_device", key="device", message=message, hint=hint)
    if settings.memory != "host":
        message = f"Core ML has no {settings.memory} memory"
        yield Finding(code="unsupported_memory", key="memory", message=message, hint='Use memory = "host".')
    for table, given in (("options", settings.options), ("raw_options", settings.raw_options)):
        if _CACHE in given:
            message = (
                "Core ML's cache goes by the model's path, so a retrained model would get an old compile"
            )
            yield Finding(
                code="unsupported_option", key=f"{table}.{_CACHE}", message=message, hint="Remove it."
            )


@hookimpl
def orchestra_translate_options(settings: Settings) -> Translation:
    given = {
        "MLComputeUnits": _UNITS[settings.device or "NPU"],
        "ModelFormat": "MLProgram",
        **settings.options,
    }
    if settings.device != "CPU" and given["ModelFormat"] == "MLProgram":
        given["ProfileComputePlan"] = True
    # Only "1" is true.
    strings = {name: str(int(value) if isinstance(value, bool) else value) for name, value in given.items()}
    return Translation(
        chain=(ChainEntry(name=RUNTIME_NAME, options=strings, route="providers"),),
        precision="fp32" if settings.device == "CPU" else "fp16",
    )


@hookimpl
def orchestra_explain_placement(plan: Plan, log: tuple[LogLine, ...]) -> Explanation | None:
    return None if plan.settings.device == "CPU" else compute_plan.explain(log)
