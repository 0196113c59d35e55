"""OpenVINO, in both flavours: the plugin for stock ONNX Runtime, and the `onnxruntime-openvino` build."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.plugin import (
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
    Plan,
    ProviderInfo,
    ProviderSetup,
    Settings,
    Tensor,
    Translation,
    hookimpl,
)
from orchestra_openvino import (
    code_page,
    devices,
    fallback,
    installation,
    npu,
    precision,
    properties,
    reshape,
    rules,
)
from orchestra_openvino.catalogue import FINDINGS
from orchestra_openvino.options import OPTIONS, PASSED_ON, RUNTIME_NAME, as_text


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=RUNTIME_NAME,
        summary="Intel CPUs, GPUs and NPUs, through OpenVINO",
        devices=devices.KINDS + devices.MODES,
        options=OPTIONS,
        findings=FINDINGS,
    )


@hookimpl
def orchestra_describe_formats(settings: Settings) -> ModelFormats:
    if settings.device.startswith("NPU"):
        return ModelFormats(fixed_shapes=True, takes_float64=False, wide_activations="uint16")
    if settings.device.startswith("GPU"):
        return ModelFormats(takes_float64=False)
    # A mode may choose any device, and products of full-range weights saturate on a CPU without VNNI.
    return ModelFormats(fixed_shapes=settings.device != "CPU", takes_float64=False, reduce_range=True)


@hookimpl
def orchestra_list_chips() -> tuple[Chip, ...]:
    return npu.CHIPS


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    yield installation.find(virtual=settings.cross_compile and "npu_platform" in settings.options)


@hookimpl
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    if findings := devices.check_name(settings.device):
        return findings
    target = devices.resolve(settings, host)
    config, findings = properties.gather(settings, target)
    findings = [
        *devices.check_platform(settings, target, host),
        *devices.check_presence(target, host),
        *findings,
        *code_page.check(model, host),
        *precision.check(settings, target, config),
        *reshape.check(settings, model),
        *rules.check_flavour(settings, target),
        *rules.check_raw_options(settings, target),
        *rules.check_cache(settings, config),
        *rules.check_memory(settings, target, host),
        *rules.check_compilation(settings, model, target),
    ]
    if not any(finding.severity == "error" for finding in findings):
        findings += [*fallback.check(target, config), *npu.check_shapes(settings, model, target)]
    return [*findings, *npu.check_compiler(settings, target, host)]


@hookimpl
def orchestra_translate_options(settings: Settings, model: ModelInfo, host: Host) -> Translation:
    target = devices.resolve(settings, host)
    config = precision.with_default(target, properties.gather(settings, target)[0])
    config = fallback.with_auto_kept_in_place(target, config)
    shapes = reshape.parse(settings.options.get("reshape_input", {}))
    options = {"device_type": target.text} if target.built_in else {}
    options |= properties.provider_options(settings, target, config)
    options |= {name: as_text(value) for name, value in settings.options.items() if name in PASSED_ON}
    # With compile = true, the shapes are already in the compiled model, and still bound its inputs.
    if (text := reshape.write(shapes)) and not model.contexts:
        options["reshape_input"] = text
    return Translation(
        chain=(ChainEntry(name=target.provider, options=options, devices=target.listed),),
        session_config=fallback.session_config(settings, target),
        input_shapes=shapes,
        precision=precision.implied(target, config),
        keeps_state=rules.stateful_key(settings),
        compile=None if target.mode else CompileRoute(),
        context_sources=(RUNTIME_NAME,),
    )


@hookimpl
def orchestra_explain_placement(plan: Plan, log: tuple[LogLine, ...]) -> Explanation:
    if plan.settings.purpose == "compile" and (rejected := npu.rejection(log)):
        return Explanation(findings=tuple(rejected))
    target = devices.resolve(plan.settings, plan.host)
    return fallback.explain(target, properties.gather(plan.settings, target)[0], log)


@hookimpl
def orchestra_plan_allocation(settings: Settings, tensors: tuple[Tensor, ...], host: Host) -> Allocation:
    # Even on the CPU device an input is copied when it is bound, so host memory is never read in place.
    return Allocation.uniform(tensors, "host" if installation.is_built_in(host) else settings.memory)


@hookimpl
@contextmanager
def orchestra_open_gauges(plan: Plan) -> Iterator[list[Gauge]]:
    from orchestra_openvino import gauges

    yield gauges.find(devices.resolve(plan.settings, plan.host).kinds)
