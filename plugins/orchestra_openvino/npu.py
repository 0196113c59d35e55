"""Intel's NPU compiler: what it compiles for, what it needs, and why it refused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from orchestra.plugin import ABSENT, Chip, Finding, Host, LogLine, ModelInfo, Settings
from orchestra_openvino import reshape
from orchestra_openvino.devices import Target, has_real_npu
from orchestra_openvino.installation import GET_PLUGIN, NPU_COMPILER

CHIPS = tuple(
    Chip(name=name, device="NPU", options={"npu_platform": name}, title=title)
    for name, title in {"4000": "Lunar Lake", "5010": "Panther Lake", "5020": "", "6010": ""}.items()
)

_CAUSE = "Compiler returned msg:"
_LONGEST_CAUSE = 600


def check_compiler(settings: Settings, target: Target, host: Host) -> Iterator[Finding]:
    """Without the package's own compiler, only the driver of a real NPU has one."""
    if not (settings.cross_compile and "npu_platform" in settings.options):
        return
    if target.built_in:
        message = "OpenVINO's built-in flavour cannot compile for an NPU that is not here"
        yield Finding(code=ABSENT, key="provider", message=message, hint=f"To do so, {GET_PLUGIN}.")
    elif host.facts.get(NPU_COMPILER) == "none" and not has_real_npu(host):
        message = f"Intel's NPU compiler is not in onnxruntime-ep-openvino for {host.system}"
        hint = "It is in the package for Windows on x86-64, where it needs no NPU."
        yield Finding(code=ABSENT, key="provider", message=message, hint=hint)


def check_shapes(settings: Settings, model: ModelInfo, target: Target) -> Iterator[Finding]:
    """The compiler rejects a dimension with no upper bound, or crashes on it."""
    if "NPU" not in target.kinds or model.contexts:
        return
    bounded = reshape.parse(settings.options.get("reshape_input", {}))
    free: dict[str, None] = {}
    for tensor in model.inputs:
        for axis, size in enumerate(tensor.shape or ()):
            if not (tensor.name in bounded or isinstance(size, int) or size in settings.fixed_dims):
                free[size or f'dimension {axis} of "{tensor.name}"'] = None
    if not free:
        return
    message = f"the NPU needs bounds, and nothing fixes {', '.join(free)}"
    hint = "Give each one size in dims, or a range in options.reshape_input."
    # With `enable_causallm`, OpenVINO fixes the shapes itself.
    if settings.purpose == "compile" or settings.cross_compile:
        if not settings.options.get("enable_causallm"):
            yield Finding(code="unbounded_shape", key="dims", message=message, hint=hint)
        return
    message += ", so the model " + ("is compiled again for each shape" if target.built_in else "may not load")
    yield Finding(code="dynamic_shape", severity="warning", key="dims", message=message, hint=hint)


def rejection(log: Sequence[LogLine]) -> list[Finding]:
    """Give the compiler's own words, which come last in an error that is too long to show."""
    _, found, cause = " ".join(line.text for line in log).rpartition(_CAUSE)
    if not found:
        return []
    message = f"Intel's NPU compiler rejected the model: {cause.strip()[:_LONGEST_CAUSE]}"
    return [Finding(code="npu_rejected", message=message)]
