"""Qualcomm's NPUs and GPUs through QNN, and the simulator of the NPU in the x86-64 wheel."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from orchestra.plugin import (
    Allocation,
    ChainEntry,
    Chip,
    CompileRoute,
    Explanation,
    Finding,
    Host,
    LogLine,
    ModelFormats,
    ModelInfo,
    Node,
    Plan,
    ProviderInfo,
    ProviderSetup,
    Settings,
    Tensor,
    Translation,
    hookimpl,
)
from orchestra_qnn import chips, devices, options, reasons, rules
from orchestra_qnn.accuracy import APPROXIMATIONS
from orchestra_qnn.catalogue import FINDINGS


@hookimpl
def orchestra_describe_provider() -> ProviderInfo:
    return ProviderInfo(
        runtime_name=options.RUNTIME_NAME,
        summary="Qualcomm's Snapdragon NPUs and GPUs, and a simulator of the NPU",
        devices=devices.KINDS,
        options=options.OPTIONS,
        findings=FINDINGS,
        takes_library=True,
        routine_warnings=(
            "File mapped weights feature is only available",
            "EPContext encryption config unavailable",
            "Unable to get producer node for OrtValueInfo",
        ),
    )


@hookimpl
def orchestra_describe_formats(settings: Settings) -> ModelFormats:
    if settings.device == "GPU":
        return ModelFormats(fixed_shapes=True, takes_float64=False, activations=None)
    return ModelFormats(
        fixed_shapes=True,
        takes_float64=False,
        opset=20,  # It has Gelu, and no Erf.
        wide_activations="uint16",
        per_tensor_operators=("MatMul",),
        unsigned_operators=("LayerNormalization",),  # With 16-bit activations, it takes no other.
    )


@hookimpl
def orchestra_list_chips() -> list[Chip]:
    return chips.listed()


@hookimpl
@contextmanager
def orchestra_open_provider(settings: Settings) -> Iterator[ProviderSetup]:
    yield replace(devices.find(settings.library), process_wide=rules.process_wide(settings))


@hookimpl
def orchestra_validate(settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
    if findings := devices.check_name(settings):
        return findings
    return [
        *devices.check_presence(settings, host),
        *rules.check_options(settings),
        *rules.check_raw_options(settings),
        *rules.check_chip(settings, model),
        *rules.check_memory(settings),
    ]


@hookimpl
def orchestra_translate_options(settings: Settings, host: Host) -> Translation:
    on_gpu, device = settings.device == "GPU", devices.listed(settings, host)
    given = {"backend_type": "gpu" if on_gpu else "htp", **rules.default_chip(settings), **settings.options}
    strings = {name: str(int(value) if isinstance(value, bool) else value) for name, value in given.items()}
    return Translation(
        chain=(ChainEntry(name=options.RUNTIME_NAME, options=strings, devices=(device,) if device else ()),),
        # The NPU has no fp32. A quantised model widens the tolerances by itself.
        precision="fp32" if on_gpu else "bf16" if settings.options.get("htp_bf16_enable") else "fp16",
        # On the simulator, Softmax is 6 to 10 times as far off as fp16's rounding, and Gelu up to 4 times.
        function_bits=None if on_gpu else 8,
        approximations=() if on_gpu else APPROXIMATIONS,
        compile=CompileRoute(),
        simulated=settings.device == devices.SIMULATOR,
    )


@hookimpl
def orchestra_explain_placement(plan: Plan, nodes: tuple[Node, ...], log: tuple[LogLine, ...]) -> Explanation:
    return reasons.explain(plan, nodes, log)


@hookimpl
def orchestra_plan_allocation(tensors: tuple[Tensor, ...]) -> Allocation:
    return Allocation.uniform(tensors, "host")
