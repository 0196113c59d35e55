"""Buffers in host, pinned and device memory."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import onnxruntime as ort

from orchestra._providers.provider import Provider
from orchestra._records.findings import FindingsError
from orchestra._records.tensors import ELEMENT_TYPES, TYPE_NAMES, Value, from_bytes, size_bytes
from orchestra._runtime.values import error_text, host_value, read_address, read_host_value
from orchestra.plugin import Buffer, Finding, Placement, SessionResources, Tensor


@dataclass(frozen=True)
class TensorBuffer:
    tensor: Tensor
    placement: Placement
    buffer: Buffer
    write: Callable[[bytes], object]
    read: Callable[[], Value]

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.tensor.shape)

    def bind(self, binding: Any) -> None:
        name, is_input = self.tensor.name, self.tensor.role == "input"
        if self.buffer.value is not None:
            (binding.bind_ortvalue_input if is_input else binding.bind_ortvalue_output)(
                name, self.buffer.value
            )
            return
        (binding.bind_input if is_input else binding.bind_output)(
            name,
            self.placement.device_type,
            self.placement.device_id,
            ELEMENT_TYPES[self.tensor.dtype].number,
            list(self.shape),
            self.buffer.address,
        )

    def poison(self) -> None:
        """Make an output that the provider does not write show: NaN, or an unlikely integer."""
        is_integer = "int" in self.tensor.dtype or self.tensor.dtype == "bool"
        self.write((b"\xa5" if is_integer else b"\xff") * size_bytes(self.tensor.dtype, self.shape))


class Allocator:
    """Allocates for one session, from the plugin, a named device, or the provider's listed device."""

    def __init__(self, provider: Provider, resources: SessionResources, device: Any) -> None:
        self._provider = provider
        self._resources = resources
        self._device = device

    def allocate(self, stack: contextlib.ExitStack, tensor: Tensor, placement: Placement) -> TensorBuffer:
        dtype, shape = tensor.dtype, cast(tuple[int, ...], tensor.shape)
        if placement.plugin_buffer:
            buffer = self._provider.open_buffer(stack, tensor, placement, self._resources)
        else:
            buffer = Buffer(value=self._new_value(dtype, shape, placement))
        value: Any = buffer.value
        on_device = placement.memory == "device"
        size = size_bytes(dtype, shape)

        def address() -> int:
            return buffer.address if value is None else int(value.data_ptr())

        def write(data: bytes) -> None:
            if buffer.write:
                buffer.write(data)
            elif data and on_device:
                self._upload(value, dtype, shape, data)
            elif data:
                ctypes.memmove(address(), data, size)

        def read() -> Value:
            if buffer.read:
                return from_bytes(dtype, shape, buffer.read())
            return (
                self.download(value) if on_device else from_bytes(dtype, shape, read_address(address(), size))
            )

        if on_device and value is None and not (buffer.read and buffer.write):
            raise _unavailable(placement, "the plugin gave a device address with no way to read and write it")
        return TensorBuffer(tensor, placement, buffer, write, read)

    def device_name(self, placement: Placement) -> tuple[str, int]:
        """The name and number under which an output is bound to just a device."""
        if placement.memory != "device" or placement.device_type != "cpu":
            return placement.device_type, placement.device_id
        return self._new_value("float", (1,), placement).device_name(), self._memory_info(placement).device_id

    def download(self, value: Any) -> Value:
        if value.device_name() == "cpu":
            return read_host_value(value)
        if self._device is None:  # A built-in provider registers no transfer for `copy_tensors`.
            return cast(Value, value.numpy())
        copy = host_value(TYPE_NAMES[value.element_type()], tuple(value.shape()))
        if 0 not in value.shape():
            ort.copy_tensors([value], [copy])
        return read_host_value(copy)

    def _upload(self, value: Any, dtype: str, shape: tuple[int, ...], data: bytes) -> None:
        if value.device_name() == "cpu":
            ctypes.memmove(value.data_ptr(), data, len(data))
        elif self._device is None:
            value.update_inplace(from_bytes(dtype, shape, data))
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
