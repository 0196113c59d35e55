"""A slot is one lane's binding and buffers for one set of inputs: all that a request needs."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from orchestra._protocol.tensors import TYPE_NAMES, Value, size_bytes, to_bytes
from orchestra._runtime import fastpath
from orchestra._runtime.values import runtime_feed
from orchestra._worker.request.memory import Allocator, TensorBuffer
from orchestra.plugin import Allocation, Tensor


@dataclass(frozen=True)
class Runner:
    """What the slots of one session share."""

    session: Any
    run_options: Any
    has_run_entries: bool
    allocator: Allocator
    wait: fastpath.RuntimeCall | None


class Slot(Protocol):
    request: fastpath.RuntimeCall

    def poison(self) -> None: ...

    def inputs(self) -> Mapping[str, Value]:
        """What the inputs hold now."""

    def outputs(self) -> dict[str, Value]:
        """What the last request left."""


class BoundSlot:
    def __init__(
        self,
        stack: contextlib.ExitStack,
        runner: Runner,
        tensors: tuple[Tensor, ...],
        allocation: Allocation,
        feed: Mapping[str, Any],
    ) -> None:
        self._allocator = runner.allocator
        self._binding = binding = runner.session.io_binding()
        self._names = [tensor.name for tensor in tensors if tensor.role == "output"]
        self._fixed: dict[str, TensorBuffer] = {}
        self._inputs: list[TensorBuffer] = []
        self._devices = dict.fromkeys(self._names, ("cpu", 0))
        self.read_back_output: str | None = None
        buffers = stack.enter_context(contextlib.ExitStack())
        stack.callback(self._release)  # Runs first: bindings are cleared before buffers are freed.

        steps: list[fastpath.RuntimeCall] = []
        for tensor in tensors:
            if tensor.role == "input":
                buffer = runner.allocator.allocate(buffers, tensor, allocation.inputs[tensor.name])
                buffer.write(to_bytes(feed[tensor.name]))
                buffer.bind(binding)
                self._inputs.append(buffer)
            elif (placement := allocation.outputs[tensor.name]).preallocate:
                self._fixed[tensor.name] = runner.allocator.allocate(buffers, tensor, placement)
                self._fixed[tensor.name].bind(binding)
            else:
                # ORT keeps the first result as a fixed buffer, so bind again for every request.
                self._devices[tensor.name] = runner.allocator.device_name(placement)
                steps.append(fastpath.output_binder(binding, tensor.name, *self._devices[tensor.name]))
                steps[-1]()

        steps += self._run_steps(runner, allocation)
        if allocation.read_back and any(p.memory == "device" for p in allocation.outputs.values()):
            steps.append(self._read_back)
        self.request = _in_turn([*steps, runner.wait] if runner.wait else steps)

    def _run_steps(self, runner: Runner, allocation: Allocation) -> list[fastpath.RuntimeCall]:
        session, binding = runner.session, self._binding
        run = fastpath.bound_run(session, binding, runner.run_options, has_entries=runner.has_run_entries)
        copied = [buffer for buffer in self._inputs if buffer.placement.memory != "device"]
        if allocation.reads_host_memory or (allocation.run_waits and not copied):
            return [run]
        if allocation.run_waits:  # Binding would start the copies on a stream that the run may not use.
            inputs = {buffer.tensor.name: buffer.value for buffer in self._inputs}
            if fed := fastpath.fed_run(session, inputs, binding, self._devices, runner.run_options):
                return [fed]
        # The copy to the device happens when an input is bound, and belongs to the request.
        binds = [partial(buffer.bind, binding) for buffer in copied]
        return [*binds, binding.synchronize_inputs, run, binding.synchronize_outputs]

    def _read_back(self) -> None:
        """The copy queues behind the run's work. Sizes are known only once a request has been sent."""
        values = self._binding.get_outputs()
        if self.read_back_output is None:
            sizes = {
                name: size_bytes(TYPE_NAMES[value.element_type()], tuple(value.shape()))
                for name, value in zip(self._names, values, strict=True)
                if value.device_name() != "cpu" and 0 not in value.shape()
            }
            self.read_back_output = min(sizes, key=sizes.__getitem__, default=None)
        if self.read_back_output is not None:
            self._allocator.copy_to_host(values[self._names.index(self.read_back_output)])

    def refill(self, feed: Mapping[str, Any]) -> None:
        """Write other inputs of the same shapes into the buffers."""
        for buffer in self._inputs:
            buffer.write(to_bytes(feed[buffer.tensor.name]))
            buffer.bind(self._binding)

    @property
    def fixed_outputs(self) -> Mapping[str, TensorBuffer]:
        return self._fixed

    def poison(self) -> None:
        for buffer in self._fixed.values():
            buffer.poison()

    def inputs(self) -> Mapping[str, Value]:
        return {buffer.tensor.name: buffer.read() for buffer in self._inputs}

    def outputs(self) -> dict[str, Value]:
        return {
            name: self._fixed[name].read() if name in self._fixed else self._allocator.download(value)
            for name, value in zip(self._names, self._binding.get_outputs(), strict=True)
        }

    def describe_outputs(self) -> dict[str, tuple[list[int], str]]:
        """The shape and memory of each output, as the runtime returned it."""
        described = {}
        for name, value in zip(self._names, self._binding.get_outputs(), strict=True):
            memory = "host" if value.device_name() == "cpu" else "device"
            described[name] = (
                value.shape(),
                self._fixed[name].placement.memory if name in self._fixed else memory,
            )
        return described

    def _release(self) -> None:
        self._binding.clear_binding_inputs()
        self._binding.clear_binding_outputs()
        vars(self).clear()


class PlainSlot:
    """For models with strings, sequences, maps or optionals, which are not safe to bind.

    A string cannot be bound as an input, and reading a bound one back crashes the process.
    """

    def __init__(self, runner: Runner, tensors: tuple[Tensor, ...], feed: Mapping[str, Value]) -> None:
        self._names = [tensor.name for tensor in tensors if tensor.role == "output"]
        self._feed = feed
        self._last: list[list[Value]] = [[]]
        last, run = (
            self._last,
            fastpath.plain_run(runner.session, self._names, runtime_feed(feed), runner.run_options),
        )

        def request() -> None:
            last[0] = run()

        self.request = _in_turn([request, runner.wait] if runner.wait else [request])

    def poison(self) -> None:
        self._last[0] = []

    def inputs(self) -> Mapping[str, Value]:
        return self._feed

    def outputs(self) -> dict[str, Value]:
        return dict(zip(self._names, self._last[0], strict=True))


def _in_turn(steps: list[fastpath.RuntimeCall]) -> fastpath.RuntimeCall:
    if len(steps) == 1:
        return steps[0]

    def request() -> None:
        for step in steps:
            step()

    return request
