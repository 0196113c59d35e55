"""From `-e`, `-i` and their kin to a session's provider keys."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from orchestra._base.findings import RefusedError, suggest
from orchestra._perf_test import grammars
from orchestra._perf_test.flags import CommandLine, mistake, warning
from orchestra._perf_test.translation import SessionPart

_WITHOUT_PLUGIN = {
    "acl": "ACL",
    "coreml": "CoreML",
    "dml": "Dml",
    "dnnl": "Dnnl",
    "migraphx": "MIGraphX",
    "nnapi": "Nnapi",
    "nvtensorrtrtx": "NvTensorRTRTX",
    "qnn": "QNN",
    "snpe": "SNPE",
    "vsinpu": "VSINPU",
    "webgpu": "WebGpu",
    "xnnpack": "Xnnpack",
}
_ON_THE_CPU = ("acl", "dnnl", "xnnpack")
_CUDA_SEARCHES = ("EXHAUSTIVE", "HEURISTIC", "DEFAULT")
_OPEN_ENDED = ("tensorrt", "vitisai")


def provider_part(
    command: CommandLine, installed: Collection[str], known_options: Collection[str]
) -> SessionPart:
    """Give the provider's keys. `known_options` are those of the plugin that `-e` names, if any."""
    name = command["e"]
    # The old tool means the runtime's own, with its defaults. Ours drive a library, or have other options.
    installed = set(installed) - {"qnn", "coreml"}
    if name not in installed and name not in _WITHOUT_PLUGIN:
        choices = sorted({*installed, *_WITHOUT_PLUGIN} - {"generic"})
        raise RefusedError(
            mistake("e", f'there is no provider "{name}"\n{suggest(name, choices, "Choices")}')
        )
    if name == "cpu":
        return on_cpu(command)
    if name == "nnapi" and command["i"].strip() and name not in installed:
        raise RefusedError(mistake("i", "the runtime's Python API cannot pass flags to NNAPI"))
    options = read_options(command["i"])
    if name not in installed:
        return _without_plugin(command, name, options)

    part = memory_part(command, options) + _cuda_flags(command, options, known_options)
    if name == "openvino":
        if {"device_type", "device_id"} <= options.keys():
            raise RefusedError(mistake("i", "device_type and device_id both name the device\nKeep one."))
        if (device := options.pop("device_type", options.pop("device_id", None))) is not None:
            part += SessionPart({"device": device})
    unknown = [key for key in options if key not in known_options] if name in _OPEN_ENDED else []
    raw = {key: options.pop(key) for key in unknown}
    message = "is not an option that the plugin knows, so it goes to the runtime unchecked"
    findings = tuple(warning("i", f'"{key}" {message}', "unchecked_option") for key in raw)
    return part + SessionPart({"provider": name, "options": options, "raw_options": raw}, findings)


def on_cpu(command: CommandLine) -> SessionPart:
    part = SessionPart({"provider": "cpu"})
    if command["i"].strip():
        part += SessionPart(findings=(warning("i", "has no effect: the CPU provider has no options"),))
    return part + memory_part(command, {}) + _cuda_flags(command, {}, ())


def unchecked(
    command: CommandLine, runtime_name: str, options: dict[str, str], *, on_the_cpu: bool
) -> SessionPart:
    """Hand a provider to the generic plugin, which knows nothing of its options."""
    part = memory_part(command, options) + _cuda_flags(command, {}, ())
    # Nothing says what it computes in, and most accelerators default to half precision.
    precision = {} if on_the_cpu else {"precision": "fp16"}
    if options:
        message = f"{runtime_name} is given its options unchecked, and may ignore some: {', '.join(options)}"
        part += SessionPart(findings=(warning("i", message, "unchecked_option"),))
    return part + SessionPart({"provider": "generic", "options": precision, "raw_options": options})


def read_options(text: str) -> dict[str, str]:
    try:
        return grammars.entries(text)
    except ValueError as error:
        raise RefusedError(mistake("i", str(error))) from None


def memory_part(command: CommandLine, options: dict[str, str]) -> SessionPart:
    """Give `memory`, and take out `device_memory_name`: it is the old tool's option, not a provider's."""
    pinned = options.pop("device_memory_name", None) is not None
    if pinned and command["g"]:
        raise RefusedError(
            mistake("g", "cannot be used together with device_memory_name\nKeep one of the two.")
        )
    return SessionPart({"memory": "pinned"} if pinned else {"memory": "device"} if command["g"] else {})


def reshaped_inputs(part: SessionPart) -> list[str]:
    """Name the inputs whose shapes the provider's options decide."""
    text = part.keys.get("options", {}).get("reshape_input", "")
    return re.findall(r"(?:^|,)([^\[\],]+)\[", text)


def _cuda_flags(command: CommandLine, options: dict[str, str], known_options: Collection[str]) -> SessionPart:
    implied = {
        "d": ("cudnn_conv_algo_search", _CUDA_SEARCHES[command["d"] or 0]),
        "q": ("do_copy_in_default_stream", False),
    }
    part = SessionPart()
    for flag, (key, value) in implied.items():
        if flag not in command:
            continue
        if key in options:
            raise RefusedError(mistake(flag, f"sets {key}, and so does -i\nKeep one of the two."))
        # TensorRT's plugin takes the options of the CUDA provider behind it under a prefix.
        if known := next((name for name in (key, f"cuda_{key}") if name in known_options), None):
            part += SessionPart({"options": {known: value}})
        else:
            part += SessionPart(findings=(warning(flag, "has no effect without -e cuda or -e tensorrt"),))
    return part


def _without_plugin(command: CommandLine, name: str, options: dict[str, str]) -> SessionPart:
    runtime_name = f"{_WITHOUT_PLUGIN[name]}ExecutionProvider"
    entries: dict[str, Any] = {}
    part = SessionPart()
    if name == "xnnpack":
        options = {"intra_op_num_threads": str(command["x"])} | options
        entries["session.intra_op.allow_spinning"] = "0"
    elif name == "dml":
        if "device_id" not in options:
            options = {"performance_preference": "high_performance", "device_filter": "gpu"} | options
        if serialized := options.get("enable_graph_serialization"):
            entries["ep.dml.enable_graph_serialization"] = serialized
    elif name == "qnn" and options.get("enable_htp_shared_memory_allocator") == "1":
        message = "inputs and outputs stay in host memory, not in the HTP's shared memory"
        part = SessionPart(findings=(warning("i", message, "memory_unused"),))
    elif name == "nvtensorrtrtx" and options:
        lines = (f"\t{key}:{value}" for key, value in options.items())
        part = SessionPart(announcements=("Setting NV TensorRT RTX provider options to:", *lines))
    entries = {key: value for key, value in entries.items() if key not in command["C"]}
    part += SessionPart({"options": {"name": runtime_name}, "session_config": entries})
    return part + unchecked(command, runtime_name, options, on_the_cpu=name in _ON_THE_CPU)
