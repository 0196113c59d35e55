"""One call of a program, bound to its loaded model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime as ort

from orchestra._protocol.programs import Call
from orchestra._runtime import fastpath

_HOST = ("cpu", 0)


@dataclass(frozen=True, kw_only=True)
class LoadedCall:
    """A loaded model, and how to call it."""

    session: Any
    run_options: Any
    has_run_entries: bool = False
    wait: fastpath.RuntimeCall | None = None
    reads_host_memory: bool = True
    run_waits: bool = False
    state_device: tuple[str, int] = _HOST


class BoundCall:
    """A call with a binding of its own, which is given only what has changed since the last step."""

    def __init__(self, call: Call, stage: LoadedCall, on_host: set[str], shared: Mapping[str, Any]) -> None:
        self._binding = binding = stage.session.io_binding()
        self._stage = stage
        self._bind_array = fastpath.array_binder(binding)
        self._run = fastpath.bound_run(
            stage.session, binding, stage.run_options, has_entries=stage.has_run_entries
        )
        self._fresh = [name for name in call.outputs if name not in shared]
        self._devices = {name: _HOST if name in on_host else stage.state_device for name in self._fresh}
        self._binders = [fastpath.output_binder(binding, name, *at) for name, at in self._devices.items()]
        self._bind_outputs()  # Outputs come back in the order in which they were first bound.
        self._shared = {name: shared[s.name] for name, s in call.inputs.items() if s.update == "shared"}
        for name, buffer in self._shared.items():
            binding.bind_ortvalue_input(name, buffer)
            binding.bind_ortvalue_output(call.inputs[name].name, buffer)
            self._devices[call.inputs[name].name] = stage.state_device
        self.inputs = [(name, source) for name, source in call.inputs.items() if name not in self._shared]
        self._joined = [name for name, source in self.inputs if source.role == "joined"]
        self._bound: dict[str, Any] = {}
        self.part, self.is_head = call.part, call.is_head
        self.appended = [source for _, source in self.inputs if source.update == "appended"]

    def _bind_outputs(self) -> None:
        for bind in self._binders:
            bind()

    def __call__(self, inputs: Mapping[str, Any], *, same_shapes: bool = False) -> dict[str, Any]:
        """With `same_shapes`, the outputs are written over the last ones, and are not given again."""
        stage = self._stage
        if not same_shapes:
            self._bind_outputs()  # ORT keeps the last results as fixed buffers.
        if stage.run_waits and (run := self._fed_run(inputs)):
            run()
        else:
            self._bind_and_run(inputs)
        if stage.wait:
            stage.wait()
        if same_shapes:
            return {}
        # `get_outputs` would wrap every shared one too.
        results = self._binding.get_outputs_as_ortvaluevector()
        return {name: ort.OrtValue(results[index]) for index, name in enumerate(self._fresh)}

    def _fed_run(self, inputs: Mapping[str, Any]) -> fastpath.RuntimeCall | None:
        """Let the run copy its inputs, since ordering the copies of bound ones waits for the whole device."""
        values = {
            name: ort.OrtValue.ortvalue_from_numpy(value) if isinstance(value, np.ndarray) else value
            for name, value in inputs.items()
        }
        stage = self._stage
        return fastpath.fed_run(
            stage.session, values | self._shared, self._binding, self._devices, stage.run_options
        )

    def _bind_and_run(self, inputs: Mapping[str, Any]) -> None:
        binding, bound, stage = self._binding, self._bound, self._stage
        for name in self._joined:  # It is the same buffer with new values, and binding may copy it.
            bound.pop(name, None)
        for name, value in inputs.items():
            if bound.get(name) is not value:
                bound[name] = value
                if isinstance(value, np.ndarray):
                    self._bind_array(name, value)
                else:
                    binding.bind_ortvalue_input(name, value)
        if stage.reads_host_memory:
            self._run()
        else:
            for name, buffer in self._shared.items():  # One in host memory is copied when it is bound.
                binding.bind_ortvalue_input(name, buffer)
            binding.synchronize_inputs()
            self._run()
            binding.synchronize_outputs()

    def forget(self) -> None:
        """Make the next call bind every input, since copying them to the device belongs to each request."""
        self._bound.clear()

    def close(self) -> None:
        self._binding.clear_binding_inputs()
        self._binding.clear_binding_outputs()
        vars(self).clear()
