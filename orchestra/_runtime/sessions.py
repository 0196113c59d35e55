"""Building session options, for running and compiling alike, and sessions from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnxruntime as ort

from orchestra._protocol.sessions import CPU_PROVIDER, SessionJob
from orchestra.plugin import ChainEntry

Chain = list[tuple[str, dict[str, str]]]

_ENUMS = {
    "graph_optimization_level": (
        ort.GraphOptimizationLevel,
        {
            "none": "ORT_DISABLE_ALL",
            "basic": "ORT_ENABLE_BASIC",
            "extended": "ORT_ENABLE_EXTENDED",
            "layout": "ORT_ENABLE_LAYOUT",
            "all": "ORT_ENABLE_ALL",
        },
    ),
    "execution_mode": (ort.ExecutionMode, {"sequential": "ORT_SEQUENTIAL", "parallel": "ORT_PARALLEL"}),
    "execution_order": (
        ort.ExecutionOrder,
        {"default": "DEFAULT", "priority_based": "PRIORITY_BASED", "memory_efficient": "MEMORY_EFFICIENT"},
    ),
}


def listed_devices(entry: ChainEntry) -> list[Any]:
    """The runtime's devices for a plugin provider. A built-in provider has none."""
    devices = ort.get_ep_devices()
    if entry.devices:
        return [devices[device.index] for device in entry.devices]
    return [d for d in devices if d.ep_name == entry.name and "library_path" in d.ep_metadata][:1]


def build_options(job: SessionJob, late: Mapping[str, Mapping[str, str]]) -> tuple[Any, Chain | None]:
    """Give the session options, and the `providers` argument when the chain must go that way."""
    translation = job.plan.translation
    options = ort.SessionOptions()
    for name, value in job.session_options.items():
        if name in _ENUMS:
            enum, members = _ENUMS[name]
            value = getattr(enum, members[value])
        setattr(options, name, value)
    if job.trace_prefix:
        options.enable_profiling, options.profile_file_prefix = True, job.trace_prefix
    if job.custom_ops:
        options.register_custom_ops_library(job.custom_ops)
    for name, size in job.plan.settings.fixed_dims.items():
        options.add_free_dimension_override_by_name(name, size)
    for key, text in translation.session_config.items():
        options.add_session_config_entry(key, text)

    chain = [(entry.name, {**entry.options, **late.get(entry.name, {})}) for entry in translation.chain]
    first = translation.chain[0]
    if first.name == CPU_PROVIDER or (first.route == "providers" and not listed_devices(first)):
        return options, chain
    for entry, (name, strings) in zip(translation.chain, chain, strict=True):
        # Naming a plugin provider any other way silently gives a CPU session.
        if devices := listed_devices(entry):
            options.add_provider_for_devices(devices, strings)
        elif name != CPU_PROVIDER:
            options.add_provider(name, strings)
    return options, None


def create_session(path: str | bytes, options: Any, providers: Chain | None) -> Any:
    # With the fallback on, a provider's failure moves the session to the CPU and reports success.
    session = ort.InferenceSession(path, options, providers=providers, enable_fallback=0)
    session.disable_fallback()
    return session


def build_run_options(entries: Mapping[str, str]) -> Any:
    options = ort.RunOptions()
    for key, text in entries.items():
        options.add_run_config_entry(key, text)
    return options


def can_count_nodes() -> bool:
    return hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")
