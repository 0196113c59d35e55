"""Pinned and device buffers."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from orchestra.plugin import Allocation, Buffer, Finding, Host, Placement, Settings, Tensor
from orchestra_cuda import devices
from orchestra_cuda.options import RUNTIME_NAME

# ONNX's element types, in the order of their numbers.
_ELEMENT_TYPES = """undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32
uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4
float4e2m1 float8e8m0 uint2 int2"""


def check(name: str, settings: Settings, host: Host) -> Iterator[Finding]:
    if settings.memory == "host" or host.assumed:
        return
    device = devices.listed(name, settings, host)
    if device and settings.memory not in device.memory:
        message = f"{settings.library} advertises no {settings.memory} memory"
        hint = f"It has: {', '.join(('host', *device.memory))}."
        yield Finding(code="memory_unavailable", key="memory", message=message, hint=hint)
    elif settings.memory == "pinned" and host.is_older_than(1, 24):
        message = f"ONNX Runtime {host.runtime_version} cannot allocate pinned memory from Python"
        hint = 'Use 1.24 or later, or memory = "device".'
        yield Finding(code="memory_unavailable", key="memory", message=message, hint=hint)


def plan(settings: Settings, tensors: tuple[Tensor, ...]) -> Allocation:
    if settings.library:
        return Allocation.uniform(tensors, settings.memory, run_waits=True)
    return Allocation.uniform(
        tensors,
        settings.memory,
        device_type="cuda",
        device_id=devices.index(settings),
        plugin_buffer=settings.memory == "pinned",
        run_waits=True,
    )


@contextmanager
def open_pinned(tensor: Tensor, placement: Placement) -> Iterator[Buffer]:
    """Allocate the runtime's own pinned memory, which it knows that the GPU can read without a copy."""
    import onnxruntime as ort

    yield Buffer(
        value=ort.OrtValue.ortvalue_from_shape_and_type(
            list(tensor.shape or ()),
            _ELEMENT_TYPES.split().index(tensor.dtype),
            memory_info=_pinned_memory(placement.device_id),
        )
    )


@functools.cache
def _pinned_memory(device_id: int) -> Any:
    """The built-in providers share no pinned allocator until one is registered, which may be done once."""
    import onnxruntime as ort

    info = ort.OrtMemoryInfo(
        "CudaPinned", ort.OrtAllocatorType.ORT_DEVICE_ALLOCATOR, device_id, ort.OrtMemType.CPU_OUTPUT
    )
    ort.create_and_register_allocator_v2(RUNTIME_NAME, info, {}, ort.OrtArenaCfg({}))
    return info
