"""Buffers in host, pinned and device memory."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import onnxruntime as ort

from orchestra._base.findings import FindingsError
from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES, Value, from_bytes, size_bytes
from orchestra._providers.provider import Provider
from orchestra._runtime.values import error_text, host_value, read_host_value
from orchestra.plugin import Finding, Placement, SessionResources, Tensor


@dataclass(frozen=True)
class TensorBuffer:
    tensor: Tensor
    placement: Placement
    value: Any
    write: Callable[[bytes], object]
    read: Callable[[], Value]

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.tensor.shape)

    def bind(self, binding: Any) -> None:
        bind = binding.bind_ortvalue_input if self.tensor.role == "input" else binding.bind_ortvalue_output
        bind(self.tensor.name, self.value)

    @property
    def poison_byte(self) -> bytes:
        """It makes an output that the provider does not write show: as NaN, or an unlikely integer."""
        return b"\xa5" if "int" in self.tensor.dtype or self.tensor.dtype == "bool" else b"\xff"

    def poison(self) -> None:
        self.write(self.poison_byte * size_bytes(self.tensor.dtype, self.shape))


class Allocator:
    """Allocates for one session, from the plugin, a named device, or the provider's listed device."""

    def __init__(self, provider: Provider, resources: SessionResources, device: Any) -> None:
        self._provider = provider
        self._resources = resources
        self._device = device

    def allocate(self, stack: contextlib.ExitStack, tensor: Tensor, placement: Placement) -> TensorBuffer:
        dtype, shape = tensor.dtype, cast(tuple[int, ...], tensor.shape)
        if placement.plugin_buffer:
            value: Any = self._provider.open_buffer(stack, tensor, placement, self._resources).value
        else:
            value = self._new_value(dtype, shape, placement)
        on_device = placement.memory == "device"
        size = size_bytes(dtype, shape)

        def write(data: bytes) -> None:
            if data and on_device:
                self._upload(value, dtype, shape, data)
            elif data:
                ctypes.memmove(value.data_ptr(), data, size)

        def read() -> Value:
            return self.download(value) if on_device else read_host_value(value)

        return TensorBuffer(tensor, placement, value, write, read)

    def device_name(self, placement: Placement) -> tuple[str, int]:
        """The name and number under which an output is bound to just a device."""
        if placement.memory != "device" or placement.device_type != "cpu":
            return placement.device_type, placement.device_id
        return self._new_value("float", (1,), placement).device_name(), self._memory_info(placement).device_id

    def download(self, value: Any) -> Value:
        copy = value if value.device_name() == "cpu" else self.copy_to_host(value)
        return read_host_value(copy) if isinstance(copy, ort.OrtValue) else cast(Value, copy)

    def copy_to_host(self, value: Any) -> Any:
        """Blocks until the device has written `value`. Gives an `OrtValue` or an array."""
        dtype = TYPE_NAMES[value.element_type()]
        if self._device is None and ELEMENT_TYPES[dtype].numpy:
            return value.numpy()
        copy = host_value(dtype, tuple(value.shape()))
        if 0 in value.shape():
            return copy
        if self._device is None:  # A built-in provider registers no transfer for `copy_tensors`.
            copy.update_inplace(value)
        else:
            ort.copy_tensors([value], [copy])
        return copy

    def _upload(self, value: Any, dtype: str, shape: tuple[int, ...], data: bytes) -> None:
        if value.device_name() == "cpu":
            ctypes.memmove(value.data_ptr(), data, len(data))
        elif self._device is None:
            plain = ELEMENT_TYPES[dtype].numpy  # Only later runtimes take a value, which other types need.
            value.update_inplace(from_bytes(dtype, shape, data) if plain else host_value(dtype, shape, data))
        else:
            ort.copy_tensors([host_value(dtype, shape, data)], [value])

    def _new_value(self, dtype: str, shape: tuple[int, ...], placement: Placement) -> Any:
        if placement.memory == "host":
            return host_value(dtype, shape)
        create, element = ort.OrtValue.ortvalue_from_shape_and_type, ELEMENT_TYPES[dtype]
        kind = element.numpy or element.number
        by_name = placement.memory == "device" and placement.device_type != "cpu" and self._device is None
        memory_info = None if by_name else self._memory_info(placement)
        try:
            if by_name:
                return create(list(shape), kind, placement.device_type, placement.device_id)
            return create(list(shape), kind, memory_info=memory_info)
        except TypeError:
            raise _unavailable(
                placement, f"ONNX Runtime {ort.__version__} is too old; it takes 1.24"
            ) from None
        except Exception as error:
            raise _unavailable(placement, error_text(error)) from None

    def _memory_info(self, placement: Placement) -> Any:
        kinds = ort.OrtDeviceMemoryType
        kind = kinds.HOST_ACCESSIBLE if placement.memory == "pinned" else kinds.DEFAULT
        info = self._device.memory_info(kind) if self._device is not None else None
        if info is None:
            raise _unavailable(placement, "the provider's device does not offer it")
        return info


def _unavailable(placement: Placement, reason: str) -> FindingsError:
    return FindingsError(
        Finding(
            code="memory_unavailable",
            message=f"cannot allocate {placement.memory} memory: {reason}",
            key="memory",
            hint='memory = "host" works on every provider.',
        )
    )
