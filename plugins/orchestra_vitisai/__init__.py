"""VitisAI: AMD's Ryzen AI NPUs, built into AMD's ONNX Runtime or as a plugin library."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from orchestra.plugin import (
    Allocation,
    ChainEntry,
    CompileRoute,
    Explanation,
    Finding,
    Host,
    ModelFormats,
    ModelInfo,
    Plan,
    ProviderInfo,
    ProviderSetup,
    SessionResources,
    Settings,
    Tensor,
    Translation,
    hookimpl,
)
from orchestra_generic import windows_ml
from orchestra_vitisai import assignment, cache, files, installation, options, rules
from orchestra_vitisai.catalogue import FINDINGS


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=options.RUNTIME_NAME,
        summary="AMD Ryzen AI NPUs, through VitisAI",
        devices=("NPU",),
        options=options.OPTIONS,
        findings=FINDINGS,
        takes_library=True,
    )


@hookimpl
def orchestra_describe_formats() -> ModelFormats:
    # AMD calls these A8W8 and A16W8. The NPU has no fp16.
    return ModelFormats(
        fixed_shapes=True,
        takes_float64=False,
        takes_float16=False,
        activations="int8",
        wide_activations="int16",
        mixed_widths=False,
        symmetric=True,
        per_tensor_operators=("Conv", "ConvTranspose", "Gemm", "MatMul", "LayerNormalization"),
    )


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    environment = {assignment.VARIABLE: assignment.report_name(), **cache.KEY_BY_FILE}
    yield replace(installation.find(settings.library), environment=environment)


@hookimpl
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    if settings.device not in ("", "NPU"):
        message = f'VitisAI has no device named "{settings.device}"'
        return [Finding(code="unknown_device", key="device", message=message, hint='Use device = "NPU".')]
    settings = windows_ml.with_library(settings, host)
    given = {option.name: option for option in options.gather(settings)}
    findings = [*rules.check_given(settings), *rules.check_cache(given)]
    # A machine without the provider lacks its files too, and that must not stop a stand-in.
    if absence := installation.check_presence(settings, host):
        return [*absence, *findings]
    return [
        *findings,
        *files.check(given),
        *cache.check_owner(given, model),
        *rules.check_target(given, model, host),
        *rules.check_model(settings, given, model),
        *rules.check_memory(settings, host),
        *installation.check_activated(host),
    ]


@hookimpl
def orchestra_translate_options(settings: Settings, host: Host) -> Translation:
    settings = windows_ml.with_library(settings, host)
    strings = {name: options.as_text(name, value) for name, value in settings.options.items()}
    strings |= options.disk_cache(settings) | options.forwarded_entries(settings)
    entry = ChainEntry(name=options.RUNTIME_NAME, options=strings, route="providers")
    if settings.library and (device := installation.listed_device(host)):
        entry = replace(entry, devices=(device,))
    else:
        # Before 1.25 the built-in provider does not read its own entries. A plugin build always does.
        entry = replace(entry, options=strings | options.own_entries(settings))
    return Translation(
        chain=(entry,),
        precision="bf16",  # The NPU has no fp32. A quantised model widens the tolerances by itself.
        compile=CompileRoute(method="session"),
    )


@hookimpl
def orchestra_open_session(plan: Plan) -> AbstractContextManager[SessionResources]:
    return assignment.open_cache(plan)


@hookimpl
def orchestra_explain_placement(resources: SessionResources) -> Explanation | None:
    return assignment.explain(resources) if isinstance(resources, assignment.Resources) else None


@hookimpl
def orchestra_plan_allocation(settings: Settings, tensors: tuple[Tensor, ...], host: Host) -> Allocation:
    settings = windows_ml.with_library(settings, host)
    memory = settings.memory if rules.has_memory(settings, host) else "host"
    return Allocation.uniform(tensors, memory, reads_host_memory=not settings.library)
