"""What each device really computes in."""

from __future__ import annotations

from orchestra.plugin import Finding, Precision, Settings
from orchestra_openvino.devices import Target
from orchestra_openvino.load_config import Config

_COARSEST_FIRST: tuple[Precision, ...] = ("quantised", "bf16", "fp16", "fp32")
_HINTS: dict[str, Precision] = {"f32": "fp32", "f16": "fp16", "bf16": "bf16", "i8": "quantised"}
_CHOICES = {
    "CPU": ("FP32", "BF16", "FP16", "ACCURACY"),
    "GPU": ("FP32", "FP16", "ACCURACY"),
    "NPU": ("FP16", "ACCURACY"),
}
_BUILT_IN_CHOICES = {**_CHOICES, "CPU": ("FP32", "ACCURACY")}


def implied(target: Target, config: Config) -> Precision:
    return min((_computes_in(kind, target, config) for kind in target.kinds), key=_COARSEST_FIRST.index)


def with_default(target: Target, config: Config) -> Config:
    """Ask the CPU for fp32, as the built-in flavour does. The plugin would take bf16 where it can."""
    if not _falls_to_bf16(target, config):
        return config
    return {**config, "CPU": {**config.get("CPU", {}), "INFERENCE_PRECISION_HINT": "f32"}}


def check(settings: Settings, target: Target, config: Config) -> list[Finding]:
    asked = settings.options.get("precision")
    for kind in target.kinds:
        choices = (_BUILT_IN_CHOICES if target.built_in else _CHOICES)[kind]
        if asked not in (None, *choices):
            return [
                Finding(
                    code="unsupported_precision",
                    key="options.precision",
                    message=f"OpenVINO's {kind} device does not take {asked}",
                    hint=f"Use one of {', '.join(choices)}.",
                )
            ]
    if _falls_to_bf16(target, config):
        return [
            Finding(
                code="default_precision",
                severity="warning",
                key="options.precision",
                message="OpenVINO is asked for fp32; left to itself, its plugin computes in bf16 on this CPU",
                hint='Set precision to "FP32" or "BF16", and ask for the same in your application.',
            )
        ]
    if "CPU" not in target.kinds or (used := _computes_in("CPU", target, config)) not in ("bf16", "fp16"):
        return []
    key = "options.precision" if asked else "options.load_config"
    capabilities = target.capabilities("CPU")
    if _setting("INFERENCE_PRECISION_HINT", "CPU", target, config) not in _HINTS:
        return [
            Finding(
                code="reduced_precision",
                severity="warning",
                key="options.precision",
                message="in this execution mode the CPU computes in bf16, and tolerances are for that",
                hint='Set precision = "FP32" for full precision, or "BF16" to keep this.',
            )
        ]
    if capabilities is not None and used.upper() not in capabilities:
        message = f"this CPU has no {used} arithmetic, and OpenVINO would compute in fp32 without saying so"
        return [Finding(code="unsupported_precision", key=key, message=message, hint="Ask for FP32.")]
    if target.built_in:
        message = f"the built-in flavour cannot say whether this CPU has {used}; without it, fp32 is used"
        return [Finding(code="unconfirmed_precision", severity="warning", key=key, message=message)]
    return []


def _falls_to_bf16(target: Target, config: Config) -> bool:
    hints = ("INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT")
    unset = not any(_setting(hint, "CPU", target, config) for hint in hints)
    return "CPU" in target.kinds and unset and _computes_in("CPU", target, config) == "bf16"


def _computes_in(kind: str, target: Target, config: Config) -> Precision:
    if hinted := _HINTS.get(_setting("INFERENCE_PRECISION_HINT", kind, target, config)):
        return hinted
    if kind == "NPU":
        return "fp16"
    if _setting("EXECUTION_MODE_HINT", kind, target, config) == "ACCURACY":
        return "fp32"
    if kind == "GPU":
        return "fp16"
    # The built-in flavour lists no capabilities, and itself asks the CPU for fp32.
    return "bf16" if "BF16" in (target.capabilities(kind) or ()) else "fp32"


def _setting(prop: str, kind: str, target: Target, config: Config) -> str:
    return str({**config.get(target.mode, {}), **config.get(kind, {})}.get(prop, ""))
