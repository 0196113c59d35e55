"""Running a program. The worker and the reference both do it here, so they take the same steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from time import perf_counter
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from orchestra._protocol.programs import PROMPT, SCORES, TOKENS, Call, Chain, Program, Source
from orchestra._protocol.tensors import Packed, size_bytes
from orchestra._runtime.calls import BoundCall, LoadedCall
from orchestra._runtime.derived import derive
from orchestra._runtime.values import host_value

StepTensors = dict[str, NDArray[Any]]


def zeros(source: Source) -> Any:
    return host_value(source.dtype, source.shape, bytes(size_bytes(source.dtype, source.shape)))


class Stepper:
    """One lane's bindings for a program. `shared` holds each buffer that is past and present, by output."""

    def __init__(self, program: Program, stages: Mapping[str, LoadedCall], shared: Mapping[str, Any]) -> None:
        self.program = program
        sources = [source for call in program.calls for source in call.inputs.values()]
        on_host = {s.name for s in sources if s.role == "joined" or s.update == "appended"}
        on_host.update(program.answers)

        def bound(call: Call) -> BoundCall:
            return BoundCall(call, stages[call.part], on_host, shared)

        self._encoder = bound(program.encoder) if program.encoder else None
        self._later = [bound(call) for call in program.later.calls]
        self._first = self._later
        if program.first.calls != program.later.calls:
            self._first = [bound(call) for call in program.first.calls]
        self._steady = _is_steady(program)
        self._calls = {call for call in (self._encoder, *self._first, *self._later) if call}
        self._empty = {
            s.name: shared[s.name] if s.update == "shared" else zeros(s)
            for s in sources
            if s.role == "carried"
        }
        self.seconds: defaultdict[tuple[str, bool], float] = defaultdict(float)
        """What the last generation spent in each part, and whether that was after its first token."""
        self.carried: dict[str, Any] = {}
        """The latest value of each output, as an `OrtValue`."""

    def steps(self, feed: Mapping[str, Any], forced: NDArray[Any] | None = None) -> Iterator[StepTensors]:
        """Give each step's answers once they are on the host. `forced` tokens are fed back for its own."""
        for call in self._calls:
            call.forget()
        feed = {name: _bindable(value) for name, value in feed.items()}
        self.carried = dict(self._empty)
        self.seconds.clear()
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
        program, (call,), carried = self.program, self._later, self.carried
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
        if encoder := self._encoder:
            started = perf_counter()
            self.carried |= encoder({name: feed[source.name] for name, source in encoder.inputs})
            self.seconds[encoder.part, False] = perf_counter() - started
        tokens, past = feed[PROMPT], 0
        for step in range(program.steps):
            while tokens.shape[1]:
                is_first = not past or (program.first_takes_prompt and not step)
                chain, calls = (program.first, self._first) if is_first else (program.later, self._later)
                new = min(tokens.shape[1], chain.width or tokens.shape[1])
                chunk, tokens = tokens[:, :new], tokens[:, new:]
                for call in calls:
                    if not (call.is_head and tokens.shape[1]):
                        self._decode(call, chain, feed, chunk, past, step)
                past += new
            logits = self.carried[answer].numpy()
            if logits.ndim == 3:
                padded_after = logits.shape[1] == chain.width and chain.padding != "left"
                logits = logits[:, new - 1 if padded_after else -1]
            chosen = logits.argmax(-1)
            yield {
                answer: logits,
                TOKENS: chosen,
                SCORES: np.array([*map(np.ndarray.item, logits, chosen.tolist())]),
            }
            tokens = (chosen if forced is None else forced[step])[:, None]

    def _decode(
        self,
        call: BoundCall,
        chain: Chain,
        feed: Mapping[str, Any],
        tokens: NDArray[Any],
        past: int,
        step: int,
    ) -> None:
        """Send these tokens through one stage."""
        started, carried, inputs = perf_counter(), self.carried, {}
        for source in call.appended:
            carried[source.name] = _fitted(carried[source.name], source)
        for name, source in call.inputs:
            if source.role in ("carried", "joined"):
                inputs[name] = carried[source.name]
            elif source.role == "fed":
                inputs[name] = feed[source.name]
            else:
                inputs[name] = derive(chain, source, tokens, past)
        outputs = call(inputs, same_shapes=self._steady and step > 1)
        for source in call.appended:
            outputs[source.name] = _append(
                carried[source.name], outputs[source.name], source, tokens.shape[1], past
            )
        carried |= outputs
        self.seconds[call.part, step > 0] += perf_counter() - started

    def close(self) -> None:
        for call in self._calls:
            call.close()
        vars(self).clear()


def _is_steady(program: Program) -> bool:
    """Say whether the outputs keep their shapes from token to token, so that one buffer can serve each."""
    early = (source for call in program.later.calls[:-1] for source in call.inputs.values())
    if program.later.padding is None and any(source.role == "mask" for source in early):
        return False
    return all(source.update == "shared" for source in program.states.values())


def _append(cache: Any, output: Any, source: Source, new: int, past: int) -> Any:
    """The result is longer than the cache only if no position is empty: the next stage may have more room."""
    old, made = (np.moveaxis(value.numpy(), source.axis, 0) for value in (cache, output))
    empty = max(0, len(old) - past)
    return _host_cache(np.concatenate([old[min(new, empty) :], made[-new:]]), source)


def _fitted(cache: Any, source: Source) -> Any:
    """Cut or pad a sliding cache on the left. A prompt's stage has less room than a token's."""
    length = source.shape[source.axis]
    if cache.shape()[source.axis] == length:
        return cache
    rows = np.moveaxis(cache.numpy(), source.axis, 0)[-length:]
    return _host_cache(np.pad(rows, [(length - len(rows), 0)] + [(0, 0)] * (rows.ndim - 1)), source)


def _host_cache(rows: NDArray[Any], source: Source) -> Any:
    return ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(np.moveaxis(rows, 0, source.axis)))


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
