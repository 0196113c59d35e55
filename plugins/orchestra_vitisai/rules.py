"""Mistakes that the provider would pass over in silence. No message repeats a value, which may be a key."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from orchestra.plugin import Finding, Host, ModelInfo, Settings
from orchestra_vitisai.installation import PHOENIX, STRIX, listed_device
from orchestra_vitisai.options import FORWARDED_PREFIX, IN_MEMORY, Given, forwarded_entries, gather

_CONTROL_FLOW = ("If", "Loop", "Scan")
_RECOMMENDED_OPSET = 17


def check_given(settings: Settings) -> Iterator[Finding]:
    first = {
        name: Given(name=name, text=text, key=f"session_config.{name.removeprefix(FORWARDED_PREFIX)}")
        for name, text in forwarded_entries(settings).items()
    }
    for given in gather(settings):
        if (other := first.setdefault(given.name, given)).text != given.text:
            message = f"{other.key} gives this another value, and which wins depends on the runtime"
            yield _error("conflicting_options", given.key, message, "Keep one of the two.")
        elif given.name == "session_options":
            hint = "Remove it. The runtime's own settings go in the session's session_options table."
            yield _error("unsupported_option", given.key, "the provider reads this as an address", hint)
        elif given.name.startswith("ep_context_"):
            hint = "Use orchestra compile, or compile = true."
            yield _error("ignored_option", given.key, f"the runtime only logs {given.name}", hint)
        elif given.name == "encryption_key" and not re.fullmatch(r"[0-9a-fA-F]{64}", given.text):
            message = f"the key must be 64 hexadecimal digits; this is {len(given.text)} characters long"
            yield _error("bad_option", given.key, message, 'Give all 256 bits, with no "0x" or spaces.')


def check_cache(options: Mapping[str, Given]) -> Iterator[Finding]:
    named = [options[name] for name in ("cache_dir", "cache_key") if name in options]
    if named and IN_MEMORY in options and options[IN_MEMORY].text != "0":
        message = f"the cache would stay in memory, so {named[0].name} would have no effect"
        hint = f"Remove {IN_MEMORY}, and the disk cache is turned on."
        yield _error("conflicting_options", options[IN_MEMORY].key, message, hint)
    if not (key := options.get("cache_key")):
        return
    if re.fullmatch(r"\.{0,2}|.*[/\\].*", key.text):
        hint = "Give a plain name. The folder that holds it goes in cache_dir."
        yield _error("bad_option", key.key, "this is not the name of one folder", hint)
    else:
        message = "with a fixed cache_key, what another program compiled under it may be used for this model"
        hint = "Remove it, or empty the cache whenever the model, the provider or the driver changes."
        yield _warning("fixed_cache_key", key.key, message, hint)


def check_target(options: Mapping[str, Given], model: ModelInfo, host: Host) -> Iterator[Finding]:
    npu, xclbin = host.facts.get("npu"), options.get("xclbin")
    x1 = "target" in options and options["target"].text == "X1"
    both = 'Set target = "X1", and xclbin to the 4x4.xclbin in Ryzen AI\'s installation.'
    if npu == PHOENIX:
        if not (x1 and xclbin):
            key = "options.xclbin" if x1 else "options.target"
            yield _error("missing_option", key, f"a {PHOENIX} NPU needs both target X1 and an xclbin", both)
        if not model.contexts and not _quantised(model):
            message = f"this model is not quantised, and a {PHOENIX} NPU cannot compute in BF16"
            yield _warning("unsupported_precision", "model", message, "Quantise it to INT8.")
    elif xclbin and npu == STRIX:
        yield _error("unsupported_option", xclbin.key, f"a {STRIX} NPU takes no xclbin", "Remove it.")
    elif xclbin and not x1:
        hint = f'For {PHOENIX}, add target = "X1". For a later NPU, remove xclbin.'
        yield _error("conflicting_options", xclbin.key, "an xclbin does not go with the target X2", hint)
    elif x1 and not xclbin and npu != STRIX:
        message = f"on {PHOENIX}, X1 needs an xclbin too, and it is not known which NPU this is for"
        yield _warning("missing_option", "options.xclbin", message, f"For {STRIX}, leave it out.")


def check_model(settings: Settings, options: Mapping[str, Given], model: ModelInfo) -> Iterator[Finding]:
    if model.contexts:
        return
    if "opt_level" in options and not _quantised(model):
        message = "opt_level applies to INT8 models only, and this model is not quantised"
        hint = "For BF16, set optimize_level in the config_file."
        yield _warning("ignored_option", options["opt_level"].key, message, hint)
    dynamic = [
        f'"{tensor.name}"'
        for tensor in model.inputs
        if any(not isinstance(size, int) and size not in settings.fixed_dims for size in tensor.shape or ())
    ]
    if dynamic:
        message = f"the shape of {', '.join(dynamic)} is dynamic, which may keep nodes off the NPU"
        yield _warning("dynamic_shape", "dims", message, "Fix each named dimension, as in dims = { N = 1 }.")
    if found := [name for name in _CONTROL_FLOW if name in model.operators]:
        message = f"the subgraphs of {' and '.join(found)} nodes stay on the CPU"
        yield _warning("control_flow", "model", message, "Export the model without control flow.")
    if model.opset not in (None, _RECOMMENDED_OPSET):
        message = f"AMD recommends opset {_RECOMMENDED_OPSET}, and this model has {model.opset}"
        yield Finding(code="opset", severity="info", key="model", message=message)


def check_memory(settings: Settings, host: Host) -> Iterator[Finding]:
    if settings.memory == "host" or has_memory(settings, host):
        return
    if settings.memory == "pinned":
        message = "VitisAI works on ordinary host memory, so that is what pinned memory is"
        yield Finding(code="host_memory", severity="info", key="memory", message=message)
    else:
        yield _error("unsupported_memory", "memory", "VitisAI has no device memory", 'Use memory = "host".')


def has_memory(settings: Settings, host: Host) -> bool:
    device = listed_device(host)
    return device is not None and settings.memory in device.memory


def _quantised(model: ModelInfo) -> bool:
    return any(re.search("Quantize|Dequantize|QLinear|Integer|NBits", name) for name in model.operators)


def _error(code: str, key: str, message: str, hint: str) -> Finding:
    return Finding(code=code, key=key, message=message, hint=hint)


def _warning(code: str, key: str, message: str, hint: str) -> Finding:
    return Finding(code=code, severity="warning", key=key, message=message, hint=hint)
