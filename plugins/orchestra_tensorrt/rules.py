"""Rules across TensorRT's options. The runtime mostly logs a breach and carries on without the option."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra.plugin import ABSENT, Finding, Host, ModelInfo, Precision, SessionFacts, Settings, nearest
from orchestra_cuda import devices
from orchestra_cuda.options import RUNTIME_NAME as CUDA
from orchestra_cuda.rules import check_needs
from orchestra_tensorrt import files
from orchestra_tensorrt.options import CUDA_PREFIX, PRECISIONS, RUNTIME_NAME, cuda_options

# Each of these is ignored unless one of its switches is on.
_NEEDS = {
    files.TABLE: ("trt_int8_enable",),
    "trt_int8_use_native_calibration_table": ("trt_int8_enable",),
    "trt_layer_norm_fp32_fallback": ("trt_fp16_enable", "trt_bf16_enable"),
    "trt_dla_enable": ("trt_fp16_enable", "trt_int8_enable"),
    "trt_dla_core": ("trt_dla_enable",),
    files.CACHE: ("trt_engine_cache_enable", "trt_timing_cache_enable", "trt_int8_enable", files.DUMP),
    "trt_engine_cache_prefix": ("trt_engine_cache_enable", files.DUMP),
    "trt_engine_hw_compatible": ("trt_engine_cache_enable", files.DUMP),
    "trt_engine_decryption_lib_path": ("trt_engine_decryption_enable",),
    "trt_timing_cache_path": ("trt_timing_cache_enable",),
    "trt_force_timing_cache": ("trt_timing_cache_enable",),
    files.EMBED: (files.DUMP,),
}
_GONE_IN_11 = (*PRECISIONS, files.TABLE, "trt_layer_norm_fp32_fallback", "trt_dla_enable")
_EXCLUDED = "trt_op_types_to_exclude"
_ORIN = 87


def has_cuda_behind(settings: Settings, host: Host) -> bool:
    return not settings.library or devices.listed(CUDA, settings, host) is not None


def precision(settings: Settings, host: Host) -> Precision:
    names: tuple[Precision, ...] = ("quantised", "bf16", "fp16")
    # TensorRT uses TF32 wherever the GPU has it, and the provider has no option against that.
    plain: Precision = "tf32" if devices.is_at_least_ampere(settings, host) else "fp32"
    return next(
        (name for key, name in zip(PRECISIONS, names, strict=True) if settings.options.get(key)), plain
    )


def check(settings: Settings, model: ModelInfo, host: Host) -> Iterator[Finding]:
    options = {**settings.options, **files.context_options(settings)}
    yield from check_needs(_NEEDS, settings.options, options)
    if int(host.facts.get("tensorrt", "0").partition(".")[0]) >= 11:
        for name in filter(options.get, _GONE_IN_11):
            hint = "Remove it, and convert the model to the types that you want; or use TensorRT 10."
            yield _error(name, f"TensorRT 11 ignores {name}: precision comes from the model's types", hint)
    else:
        yield from _check_int8(settings, model)
    yield from _check_hardware(settings, host)
    yield from _check_model(settings, model)
    if not has_cuda_behind(settings, host):
        for name in cuda_options(options):
            yield _error(CUDA_PREFIX + name, "no CUDA provider stands behind this library", "Remove it.")
    signed = set(options.get("trt_tactic_sources", ()))
    if both := sorted(tactic[1:] for tactic in signed if tactic[0] == "+" and f"-{tactic[1:]}" in signed):
        message = f"{both[0]} is both added and taken away"
        yield _error("trt_tactic_sources", message, "Keep one of the two.", code="conflicting_options")
    if options.get("trt_build_heuristics_enable"):
        yield Finding(
            code="deprecated_option",
            severity="warning",
            key="options.trt_build_heuristics_enable",
            message="TensorRT has deprecated this since 8.6",
            hint="Set trt_builder_optimization_level = 2 in its place.",
        )
    if options.get("trt_dla_enable") and not options.get("trt_detailed_build_log"):
        yield Finding(
            code="dla_unproven",
            severity="info",
            key="options.trt_dla_enable",
            message="TensorRT moves what the DLA cannot run to the GPU, and says so only in its build log",
            hint='Set trt_detailed_build_log = true to prove it, or cpu_nodes = "allow" to do without.',
        )
    if settings.concurrency > 1:
        yield Finding(
            code="lanes_take_turns",
            severity="warning",
            key="concurrency",
            message=f"lanes on one TensorRT session take turns, so the latency of these "
            f"{settings.concurrency} includes waiting for each other",
            hint="For requests that overlap on the GPU, give the model several sessions.",
        )


def check_placement(facts: SessionFacts) -> Iterator[Finding]:
    if facts.nodes and facts.nodes.get(RUNTIME_NAME) and (left := facts.nodes.get(CUDA)):
        yield Finding(
            code="nodes_on_cuda",
            severity="warning",
            message=f"TensorRT left {left} node(s) to the CUDA provider, so the figures are for the two",
            hint="Set trt_detailed_build_log = true and look in log.jsonl for the reason.",
        )


def _check_model(settings: Settings, model: ModelInfo) -> Iterator[Finding]:
    if model.contexts:
        for name in filter(settings.options.get, PRECISIONS):
            message = (
                f"a compiled model keeps the precision that it was built in; {name} only sets tolerances"
            )
            yield Finding(code="built_precision", severity="info", key=f"options.{name}", message=message)
        return
    # Optimisation may add operators, so only a name that is nearly one of the model's is doubted.
    for name in settings.options.get(_EXCLUDED, ()):
        close = nearest(name, model.operators, cutoff=0.9)
        if close and name not in model.operators:
            yield Finding(
                code="misspelt_operator",
                severity="warning",
                key=f"options.{_EXCLUDED}",
                message=f"the model has no {name} node",
                hint=f'Did you mean "{close}"?',
            )


def _check_int8(settings: Settings, model: ModelInfo) -> Iterator[Finding]:
    if not settings.options.get("trt_int8_enable") or model.contexts:
        return
    has_qdq = any(model.operators.get(name) for name in ("QuantizeLinear", "DequantizeLinear"))
    if has_qdq and settings.options.get(files.TABLE):
        message = "TensorRT refuses a calibration table for a model with Q/DQ nodes"
        yield _error(files.TABLE, message, "Remove it: the model has its scales.", code="conflicting_options")
    elif not has_qdq and not settings.options.get(files.TABLE):
        message = "INT8 needs scales, and there is neither a Q/DQ node in the model nor a calibration table"
        yield _error("trt_int8_enable", message, f"Quantise the model, or set {files.TABLE}.")


def _check_hardware(settings: Settings, host: Host) -> Iterator[Finding]:
    options, capability = settings.options, devices.capability(settings, host)
    too_old = not devices.is_at_least_ampere(settings, host)
    for name, lacking in (
        ("trt_bf16_enable", too_old),
        ("trt_engine_hw_compatible", too_old or capability == _ORIN),
    ):
        if options.get(name) and lacking:
            message = f"the runtime turns {name} off on this GPU (sm{capability})"
            yield _error(name, message, "Remove it, or use another GPU.")
    if options.get("trt_dla_enable") and not host.assumed and host.machine != "aarch64":
        message = f"this {host.machine} machine has no DLA, so the GPU would be measured in its place"
        yield _error("trt_dla_enable", message, "Remove it, or run on a Jetson that has one.", code=ABSENT)


def _error(option: str, message: str, hint: str, code: str = "ignored_option") -> Finding:
    return Finding(code=code, key=f"options.{option}", message=message, hint=hint)
