"""Where a session's tensors live."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from orchestra.plugin._model import Tensor

Memory = Literal["host", "pinned", "device"]


@dataclass(frozen=True, kw_only=True)
class Placement:
    """A placement says where one tensor lives."""

    memory: Memory = "host"
    preallocate: bool = False
    """Give an output one fixed buffer. Only a `static` tensor may have one."""
    device_type: str = "cpu"
    """This is the runtime's name for the device to bind to, such as `cuda`.

    Left at `cpu`, pinned and device memory come from the first provider's listed device.
    """
    device_id: int = 0
    plugin_buffer: bool = False
    """Get the buffer from `orchestra_open_buffer`."""


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """An allocation gives each tensor a placement, by name."""

    inputs: Mapping[str, Placement]
    outputs: Mapping[str, Placement]
    reads_host_memory: bool = False
    """Set it if the provider works on host memory in place, so that nothing is re-bound or synchronised."""
    run_waits: bool = False
    """Set it if a run, or `SessionResources.wait`, waits for the request's own work, copies included.

    Inputs are then handed to the run, and the binding is never synchronised, which waits for a whole device.
    """
    read_back: bool = False
    """End each request by copying its smallest output in device memory to the host.

    Use it if runs return before the work ends, and the provider has no call for `SessionResources.wait`.
    """

    @classmethod
    def uniform(
        cls,
        tensors: tuple[Tensor, ...],
        memory: Memory,
        *,
        device_type: str = "cpu",
        device_id: int = 0,
        plugin_buffer: bool = False,
        reads_host_memory: bool = False,
        run_waits: bool = False,
        read_back: bool = False,
    ) -> Allocation:
        """Put every tensor in `memory`, and pre-allocate the outputs whose size is known.

        An output of unknown size is bound to just the device, or to the host in place of pinned memory.
        """

        def place(tensor: Tensor) -> Placement:
            sized = tensor.static or tensor.role == "input"
            preallocate = tensor.static and tensor.role == "output"
            if memory == "host" or (memory == "pinned" and not sized):
                return Placement(preallocate=preallocate)
            return Placement(
                memory=memory,
                preallocate=preallocate,
                device_type=device_type,
                device_id=device_id,
                plugin_buffer=plugin_buffer and sized,
            )

        return cls(
            inputs={tensor.name: place(tensor) for tensor in tensors if tensor.role == "input"},
            outputs={tensor.name: place(tensor) for tensor in tensors if tensor.role == "output"},
            reads_host_memory=reads_host_memory,
            run_waits=run_waits,
            read_back=read_back,
        )


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """A buffer is memory that a plugin allocated for one tensor."""

    value: object
    """It is an `onnxruntime.OrtValue` of the tensor's shape and type."""
