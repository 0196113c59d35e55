"""Running a program. The worker and the reference both do it here, so they take the same steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from orchestra._protocol.programs import PROMPT, SCORES, TOKENS, Call, Program, Source
from orchestra._protocol.tensors import ELEMENT_TYPES, Packed, size_bytes
from orchestra._runtime import fastpath
from orchestra._runtime.values import host_value

StepTensors = dict[str, NDArray[Any]]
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


def zeros(source: Source) -> Any:
    return host_value(source.dtype, source.shape, bytes(size_bytes(source.dtype, source.shape)))


class _BoundCall:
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
        self._bound: dict[str, Any] = {}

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


class Stepper:
    """One lane's bindings for a program. `shared` holds each buffer that is past and present, by output."""

    def __init__(self, program: Program, stages: Mapping[str, LoadedCall], shared: Mapping[str, Any]) -> None:
        self.program = program
        self._appended = [source for source in program.states.values() if source.update == "appended"]
        on_host = {*program.answers, *(source.name for source in self._appended)}

        def bound(call: Call) -> _BoundCall:
            return _BoundCall(call, stages[call.part], on_host, shared)

        self._encoder = bound(program.encoder) if program.encoder else None
        self._later = bound(program.later)
        self._first = self._later if program.first == program.later else bound(program.first)
        self._steady = all(source.update == "shared" for source in program.states.values())
        """Whether the logits are all that a later step allocates, so that one buffer can serve them all."""
        self._calls = {call for call in (self._encoder, self._first, self._later) if call}
        carried = [s for call in program.calls for s in call.inputs.values() if s.role == "carried"]
        self._empty = {s.name: shared[s.name] if s.update == "shared" else zeros(s) for s in carried}
        self.carried: dict[str, Any] = {}
        """The latest value of each output, as an `OrtValue`."""

    def steps(self, feed: Mapping[str, Any], forced: NDArray[Any] | None = None) -> Iterator[StepTensors]:
        """Give each step's answers once they are on the host. `forced` tokens are fed back for its own."""
        for call in self._calls:
            call.forget()
        feed = {name: _bindable(value) for name, value in feed.items()}
        self.carried = dict(self._empty)
        return self._generate(feed, forced) if self.program.kind == "generate" else self._stream(feed)

    def trace(
        self, feed: Mapping[str, Any], forced: NDArray[Any] | None, download: Callable[[Any], Any]
    ) -> StepTensors:
        """Run a request for checking: keep every step's answers, and a stream's states too."""
        program = self.program
        states = [source.name for source in program.states.values()] if program.kind == "stream" else []
        steps = (
            {name: download(self.carried[name]) for name in states} | step
            for step in self.steps(feed, forced)
        )
        return stack(steps, program.steps)

    def _stream(self, feed: Mapping[str, Any]) -> Iterator[StepTensors]:
        program, call, carried = self.program, self._later, self.carried
        carried |= {source.name: feed[name] for name, source in program.states.items() if name in feed}
        fed = {name: feed[name] for name, source in call.inputs if source.role == "fed"}
        chunks = [(name, feed[name]) for name, source in call.inputs if source.role == "chunk"]
        states = [(name, source.name) for name, source in call.inputs if source.role == "carried"]
        for step in range(program.steps):
            for name, rows in chunks:
                fed[name] = rows[step, ...]
            for name, output in states:
                fed[name] = carried[output]
            carried |= call(fed)
            yield {name: carried[name].numpy() for name in program.answers}

    def _generate(self, feed: Mapping[str, Any], forced: NDArray[Any] | None) -> Iterator[StepTensors]:
        program, (answer,) = self.program, self.program.answers
        if self._encoder:
            self.carried |= self._encoder({name: feed[source.name] for name, source in self._encoder.inputs})
        tokens, past = feed[PROMPT], 0
        for step in range(program.steps):
            width = program.width or tokens.shape[1]
            for start in range(0, tokens.shape[1], width):
                past = self._decode(feed, tokens[:, start : start + width], past, self._steady and step > 1)
            logits = self.carried[answer].numpy()
            logits = logits[:, -1] if logits.ndim == 3 else logits
            chosen = logits.argmax(-1)
            yield {
                answer: logits,
                TOKENS: chosen,
                SCORES: np.array([*map(np.ndarray.item, logits, chosen.tolist())]),
            }
            tokens = (chosen if forced is None else forced[step])[:, None]

    def _decode(self, feed: Mapping[str, Any], tokens: NDArray[Any], past: int, same_shapes: bool) -> int:
        """Send these tokens through the decoder, and give the cache's new length."""
        call, carried = self._later if past else self._first, self.carried
        inputs = {}
        for name, source in call.inputs:
            if source.role == "carried":
                inputs[name] = carried[source.name]
            elif source.role == "fed":
                inputs[name] = feed[source.name]
            else:
                inputs[name] = derive(self.program, source, tokens, past)
        outputs = call(inputs, same_shapes=same_shapes)
        for source in self._appended:
            outputs[source.name] = _append(
                carried[source.name], outputs[source.name], source, tokens.shape[1]
            )
        carried |= outputs
        return int(past + tokens.shape[1])

    def close(self) -> None:
        for call in self._calls:
            call.close()
        vars(self).clear()


def derive(program: Program, source: Source, tokens: NDArray[Any], past: int) -> NDArray[Any]:
    """Make an input that follows from the new tokens and the cache's length."""
    value = _RULES[source.role](program, source, tokens, past)
    return np.ascontiguousarray(value, ELEMENT_TYPES[source.dtype].numpy)


def _padded(program: Program, rows: NDArray[Any]) -> NDArray[Any]:
    """Pad on the left, so that the last position is always a real token's."""
    missing = (program.width or 0) - rows.shape[1]
    return np.pad(rows, ((0, 0), (missing, 0))) if missing > 0 else rows


def _positions(program: Program, source: Source, tokens: NDArray[Any], past: int) -> NDArray[Any]:
    row = _padded(program, np.arange(past, past + tokens.shape[1])[None])
    return row[0] if len(source.shape) == 1 else row.repeat(len(tokens), axis=0)


@functools.cache
def _ones(size: int) -> NDArray[Any]:
    """A model's call leaves the CPU's caches cold, and making a mask anew then takes 20 µs."""
    return np.ones(size, np.int64)


def _mask(program: Program, source: Source, tokens: NDArray[Any], past: int) -> NDArray[Any]:
    batch, new = tokens.shape
    if program.padding is None:
        return _ones(1 << (batch * (past + new)).bit_length())[: batch * (past + new)].reshape(batch, -1)
    if program.padding == "right":
        mask = np.zeros((batch, program.capacity), np.int64)
        mask[:, : past + new] = 1
    else:
        mask = np.zeros((batch, program.capacity + (program.width or new)), np.int64)
        mask[:, program.capacity - past : program.capacity] = mask[:, -new:] = 1
    return mask


_RULES: dict[str, Callable[[Program, Source, NDArray[Any], int], NDArray[Any]]] = {
    "tokens": lambda program, _source, tokens, _past: _padded(program, tokens),
    "positions": _positions,
    "mask": _mask,
    "has_past": lambda _program, _source, _tokens, past: np.array([past > 0]),
}


def _append(cache: Any, output: Any, source: Source, new: int) -> Any:
    old, made = (np.moveaxis(value.numpy(), source.axis, 0) for value in (cache, output))
    joined = np.concatenate([old[new:], made[-new:]])[-len(old) :]
    return ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(np.moveaxis(joined, 0, source.axis)))


def _bindable(value: Any) -> Any:
    return host_value(value.dtype, value.shape, value.data) if isinstance(value, Packed) else value


def stack(steps: Iterator[StepTensors], count: int) -> StepTensors:
    """Stack the steps' answers, without holding them twice."""
    stacked: StepTensors = {}
    for index, step in enumerate(steps):
        for name, value in step.items():
            if not index:
                stacked[name] = np.empty((count, *value.shape), value.dtype)
            if value.shape != stacked[name].shape[1:]:
                raise ValueError(
                    f'the output "{name}" is {list(value.shape)} at step {index + 1}, '
                    f"but was {list(stacked[name].shape[1:])} at the first"
                )
            stacked[name][index] = value
    return stacked
