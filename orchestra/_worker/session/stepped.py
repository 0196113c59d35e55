"""A live session whose requests have several steps, and maybe several models."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from orchestra._base.findings import FindingsError
from orchestra._protocol import tensors as tensor_files
from orchestra._protocol.accuracy import Transcription
from orchestra._protocol.answers import Answer
from orchestra._protocol.channel import Channel
from orchestra._protocol.programs import PROMPT, TOKENS, Program, part_session
from orchestra._protocol.sessions import CPU_PROVIDER, Bound, SessionJob
from orchestra._protocol.tensors import size_bytes
from orchestra._protocol.traces import RecordTrace, TraceLanes
from orchestra._providers.provider import load_provider
from orchestra._providers.shapes import resolve
from orchestra._result.session import TensorResult
from orchestra._runtime.calls import LoadedCall
from orchestra._runtime.programs import Stepper
from orchestra._runtime.transcribing import tokens_until
from orchestra._runtime.values import error_text
from orchestra._worker.load.lanes import Lane
from orchestra._worker.load.order import feed_order
from orchestra._worker.load.steps import ProgramSlot
from orchestra._worker.request.memory import TensorBuffer
from orchestra._worker.session.answers import changed_inputs
from orchestra._worker.session.live import LiveSession, failing_as
from orchestra.plugin import Allocation, Finding, Tensor


class SteppedSession(LiveSession):
    def __init__(self, job: SessionJob, channel: Channel, loaded: Mapping[str, LiveSession]) -> None:
        """The program's other models are among the sessions that are `loaded` already."""
        super().__init__(job, channel)
        assert job.program is not None
        self._program = job.program
        self._loaded = loaded
        self._steppers: dict[Lane, tuple[Stepper, list[TensorBuffer]]] = {}

    def bind(self) -> Bound:
        """Give every lane a cache and a slot for each set of inputs, and send each slot a request."""
        feeds, first_request_s = self.job.feeds.timed, 0.0
        values = [tensor_files.load(feed.path) for feed in feeds]
        for index in range(self.job.plan.settings.concurrency):
            self.lanes.append(lane := Lane(f"{self.job.name}-{index}", feed_order(feeds, index)))
            with failing_as("bind_failed", "the buffers could not be bound"):
                self._steppers[lane] = self._new_stepper(self._slot_stack, self._program)
            for feed, value in zip(feeds, values, strict=True):
                lane.add(feed.label, slot := ProgramSlot(lane, self._steppers[lane][0], feed.label, value))
                self.phase("warming up" if first_request_s else "running the first request", limit="request")
                elapsed_s = self._first_request(lane, slot, feed.label)
                first_request_s = first_request_s or elapsed_s
                self._first_by_shape_s.setdefault(feed.label, elapsed_s)
            for times in lane.parts.values():
                del times[:]
        return Bound(
            first_request_s=first_request_s,
            first_by_shape_s=self._first_by_shape_s,
            tensors=(self._described(),) * len(feeds),
            copies_in_request=not self._allocation(self).reads_host_memory
            and self.job.plan.translation.chain[0].name != CPU_PROVIDER,
            findings=(),
        )

    def _first_request(self, lane: Lane, slot: ProgramSlot, label: str) -> float:
        started = time.perf_counter()
        if error := lane.submit(slot.request).exception():
            message = f"the first request failed{f' with {label}' if label else ''}: {error_text(error)}"
            hint = "If one buffer cannot be both past and present here, set generate.share_cache = false."
            _, shared = self._steppers[lane]
            raise FindingsError(Finding(code="request_failed", message=message, hint=hint if shared else ""))
        return time.perf_counter() - started

    def trace_lanes(self, asked: TraceLanes) -> list[Answer]:
        self.phase("checking outputs", limit="request")
        feed = self.job.feeds.timed[asked.feed]
        values = tensor_files.load(feed.path)
        tokens = tensor_files.load(asked.forced)[TOKENS] if asked.forced else None

        def work(lane: Lane) -> dict[str, Any]:
            stepper, buffers = self._steppers[lane]
            _clear(buffers)  # What the last request left could stand in for what this one fails to write.
            return self._trace(stepper, values, tokens)

        answers = []
        for index, future in enumerate(
            [lane.submit(partial(work, lane)) for lane in self.lanes[: asked.lanes]]
        ):
            answer = Answer(lane=index, feed=asked.feed)
            if error := future.exception():
                answers.append(replace(answer, error=error_text(error)))
            else:
                path = tensor_files.save_by_content(Path(asked.folder), future.result())
                changed = tuple(sorted(changed_inputs(values, feed)))
                answers.append(replace(answer, path=str(path), changed_inputs=changed))
        return answers

    def record_trace(self, asked: RecordTrace) -> None:
        """Run a feed that the lanes do not have, with buffers that are long enough for it."""
        self.phase("checking outputs" if asked.forced else "running the reference", limit="request")
        feed: Mapping[str, Any] = tensor_files.load(asked.feed.path)
        program = replace(self._program, steps=asked.steps)
        if not asked.forced:
            program = program.unshared()
        if PROMPT in feed:
            program = program.sized(feed[PROMPT].shape[1])
        tokens = tensor_files.load(asked.forced)[TOKENS] if asked.forced else None
        with contextlib.ExitStack() as stack, failing_as("request_failed", "the request failed"):
            stepper, _ = self._new_stepper(stack, program)
            tensor_files.save(asked.path, self._trace(stepper, feed, tokens))

    def transcribe(self, feed: Mapping[str, Any], until: Transcription) -> dict[str, Any]:
        with contextlib.ExitStack() as stack:
            program = replace(self._program, steps=until.steps).sized(feed[PROMPT].shape[1])
            stepper, _ = self._new_stepper(stack, program)
            return tokens_until(stepper, feed, until.ends)

    def _trace(self, stepper: Stepper, feed: Mapping[str, Any], forced: Any) -> dict[str, Any]:
        return stepper.trace(feed, forced, self.runner.allocator.download)

    def _tensors(self, live: LiveSession) -> tuple[Tensor, ...]:
        model = live.job.plan.model
        return resolve([*model.inputs, *model.outputs], model.feeds[-1])

    def _allocation(self, live: LiveSession) -> Allocation:
        plan = live.job.plan
        settings = replace(plan.settings, memory=self._program.state_memory)
        # With no size, an output is given a device and no buffer.
        tensors = tuple(replace(t, shape=None) if t.role == "output" else t for t in self._tensors(live))
        return load_provider(live.job.plugin).plan_allocation(settings, tensors, plan.host)

    def _live(self, part: str) -> LiveSession:
        return self._loaded[part_session(self.job.name, part)]

    def _stages(self) -> Iterator[tuple[str, LoadedCall]]:
        for part in {call.part for call in self._program.calls}:
            live = self._live(part)
            allocation, runner = self._allocation(live), live.runner
            last = next(call for call in self._program.calls if call.part == part).outputs[-1]
            stage = LoadedCall(
                session=runner.session,
                run_options=self.runner.run_options,
                has_run_entries=runner.has_run_entries,
                wait=runner.wait,
                reads_host_memory=allocation.reads_host_memory,
                run_waits=allocation.run_waits,
                state_device=runner.allocator.device_name(allocation.outputs[last]),
            )
            yield part, stage

    def _new_stepper(
        self, stack: contextlib.ExitStack, program: Program
    ) -> tuple[Stepper, list[TensorBuffer]]:
        buffers = {}
        for call in program.later.calls:
            live = self._live(call.part)
            placements = self._allocation(live).inputs
            for name, source in call.inputs.items():
                if source.update == "shared":
                    tensor = Tensor(name=name, role="input", dtype=source.dtype, shape=source.shape)
                    buffers[source.name] = live.runner.allocator.allocate(stack, tensor, placements[name])
        _clear(list(buffers.values()))
        stepper = Stepper(program, dict(self._stages()), {name: each.value for name, each in buffers.items()})
        stack.callback(stepper.close)
        return stepper, list(buffers.values())

    def _described(self) -> dict[str, TensorResult]:
        """Describe the tensors as they are at the last step."""
        allocation, described = self._allocation(self), {}
        for t in self._tensors(self):
            described[t.name] = TensorResult(
                shape=None if t.shape is None else list(t.shape), dtype=t.dtype, role=t.role
            )
        for name, source in self._program.states.items():
            if name not in described:  # It is another stage's.
                continue
            shared = source.update == "shared"
            memory = (allocation.inputs[name] if shared else allocation.outputs[source.name]).memory
            for each in (described[name], described[source.name]):
                each.memory, each.preallocated = "host" if source.update == "appended" else memory, shared
                each.shape = list(source.shape) if shared else each.shape
        return described

    def close(self) -> None:
        self._steppers.clear()
        super().close()


def _clear(buffers: list[TensorBuffer]) -> None:
    for buffer in buffers:
        buffer.write(bytes(size_bytes(buffer.tensor.dtype, buffer.shape)))
