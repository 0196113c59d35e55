"""Rules across options, which the runtime would pass over or only log."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from orchestra.plugin import Finding, Host, ModelInfo, Option, Settings
from orchestra_cuda.options import STREAM
from orchestra_cuda.streams import MAKE_ONE

_ADDRESSES = {
    STREAM: MAKE_ONE,
    f"has_{STREAM}": MAKE_ONE,
    "gpu_external_alloc": "Remove it.",
    "gpu_external_free": "Remove it.",
    "gpu_external_empty_cache": "Remove it.",
    "trt_onnx_bytestream": "Use options.trt_onnx_model_folder_path.",
    "trt_external_data_bytestream": "Use options.trt_onnx_model_folder_path.",
}
_NEEDS = {
    "tunable_op_tuning_enable": ("tunable_op_enable",),
    "tunable_op_max_tuning_duration_ms": ("tunable_op_tuning_enable",),
    "min_num_runs_before_cuda_graph_capture": ("enable_cuda_graph",),
}
_AFTER_1_30 = ("min_num_runs_before_cuda_graph_capture", "external_data_loader_")
_CONTROL_FLOW = ("If", "Loop", "Scan")


def check_needs(
    needs: Mapping[str, Sequence[str]],
    given: Mapping[str, Any],
    in_force: Mapping[str, Any],
    prefix: str = "",
) -> Iterator[Finding]:
    """Refuse each option that the user has `given` while none of the switches that it needs is in force."""
    for name, switches in needs.items():
        if given.get(name) and not any(in_force.get(switch) for switch in switches):
            spelt = [prefix + switch for switch in switches]
            yield Finding(
                code="ignored_option",
                key=f"options.{prefix}{name}",
                message=f"{prefix}{name} has no effect without {' or '.join(spelt)}",
                hint=f"Set {spelt[0]} = true, or remove {prefix}{name}.",
            )


def check_options(options: Mapping[str, Any], host: Host, prefix: str = "") -> Iterator[Finding]:
    """Check the CUDA provider's options, which the config spells with `prefix`."""
    yield from check_needs(_NEEDS, options, options, prefix)
    for name in options:
        if name.startswith(_AFTER_1_30) and host.is_older_than(1, 31):
            yield Finding(
                code="unsupported_option",
                key=f"options.{prefix}{name}",
                message=f"ONNX Runtime {host.runtime_version} has no {name}",
                hint="Remove it, or use 1.32 or later.",
            )


def check_raw_options(
    provider: str, settings: Settings, table: Collection[Option], decisive: Collection[str]
) -> Iterator[Finding]:
    """Check options that go round the table. Tolerances, shapes or buffers follow from `decisive` ones."""
    names = {f"raw_options.{name}": name for name in settings.raw_options}
    for entry in settings.session_config:
        # The runtime hands these entries to a plugin build as its options.
        if entry.startswith(("ep.cuda.", f"ep.{provider.lower()}.")):
            names[f"session_config.{entry}"] = entry.split(".", 2)[2]
    for key, name in names.items():
        if name in _ADDRESSES:
            message = f"{name} passes an address, which means nothing in another process"
            yield Finding(code="address_option", key=key, message=message, hint=_ADDRESSES[name])
        elif name == "device_id" or name in decisive:
            message = f"tolerances, shapes or buffers follow from {name}, so it cannot go unchecked"
            yield Finding(code="unchecked_option", key=key, message=message, hint=f"Set options.{name}.")
        elif name == "enable_skip_layer_norm_strict_mode":
            message = f"the runtime accepts {name} and ignores it"
            yield Finding(code="ignored_option", key=key, message=message, hint="Remove it.")
        elif any(option.name == name for option in table):
            message = f"given this way, {name} is neither checked nor converted, and may be misread"
            hint = f"Set options.{name}."
            yield Finding(code="unchecked_option", severity="warning", key=key, message=message, hint=hint)


def check_graph_capture(option: str, settings: Settings, model: ModelInfo) -> Iterator[Finding]:
    """Check that buffers stay put, since a replayed graph works on those that it was captured with."""
    if not settings.options.get(option):
        return
    needs = []
    if settings.memory != "device":
        needs.append(("buffers at fixed addresses on the device", 'Set memory = "device"'))
    if settings.concurrency > 1:
        needs.append(("one lane, since lanes would share its buffers", "Set concurrency = 1"))
    if len(model.feeds) > 1:
        needs.append((f"one set of inputs, not {len(model.feeds)}", "Give one shape and one set of data"))
    if found := [operator for operator in _CONTROL_FLOW if model.operators.get(operator)]:
        needs.append((f"a model without control flow, and this has {found[0]}", "Export it without"))
    settled = {size for tensor in model.inputs for size in tensor.shape or () if isinstance(size, str)}
    for tensor in (*model.inputs, *model.outputs):
        sized = tensor.shape is not None and all(isinstance(n, int) or n in settled for n in tensor.shape)
        if not tensor.bindable or (tensor.role == "output" and not sized):
            needs.append((f'tensors of known size, and "{tensor.name}" is not one', "Export static shapes"))
    for need, remedy in needs:
        yield Finding(
            code="cuda_graph",
            key=f"options.{option}",
            message=f"a CUDA graph needs {need}",
            hint=f"{remedy}, or remove {option}.",
        )
