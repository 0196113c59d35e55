"""One live session: creating it, giving its lanes their slots, and tearing it down in order."""

from __future__ import annotations

import contextlib
import gc
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from orchestra._base.findings import FindingsError, refusal
from orchestra._protocol import tensors as tensor_files
from orchestra._protocol.answers import Feed
from orchestra._protocol.channel import Channel
from orchestra._protocol.placement import Assignment
from orchestra._protocol.sessions import CPU_PROVIDER, Bound, Loaded, SessionJob
from orchestra._protocol.tensors import ELEMENT_TYPES, Packed, Value, value_bytes
from orchestra._providers.provider import load_provider
from orchestra._providers.shapes import resolve
from orchestra._result.session import TensorResult
from orchestra._runtime import sessions
from orchestra._runtime.values import error_hint, error_text, live_tensors, run_unbound
from orchestra._worker.load.lanes import Lane
from orchestra._worker.load.order import feed_order
from orchestra._worker.request.memory import Allocator
from orchestra._worker.request.slots import BoundSlot, PlainSlot, Runner, Slot
from orchestra._worker.session import assignment
from orchestra.plugin import Explanation, Finding, LogLine, Node, SessionFacts, Tensor

_CANNOT_WRITE = re.compile(
    "No space left on device|Disk quota exceeded|File too large|Read-only file system"
    "|not enough space on the disk|Protobuf serialization failed|Failed to save ORT format model"
)


@contextlib.contextmanager
def failing_as(code: str, what: str) -> Iterator[None]:
    try:
        yield
    except FindingsError:
        raise
    except Exception as error:  # The runtime's exceptions share no narrower base.
        message = f"{what}: {error_text(error)}"
        if _CANNOT_WRITE.search(str(error)):  # That says nothing of the model or the provider.
            raise refusal("write_failed", message, hint="Make room, or check the permissions.") from None
        raise FindingsError(Finding(code=code, message=message, hint=error_hint(error))) from None


@dataclass(frozen=True)
class FirstRequest:
    """What is kept of the unbound request that each feed is first sent as."""

    output_shapes: dict[str, tuple[int, ...] | None]
    input_bytes: int
    output_bytes: int


class LiveSession:
    def __init__(self, job: SessionJob, channel: Channel) -> None:
        self.job = job
        self.lanes: list[Lane] = []
        self.phase = partial(channel.phase, session=job.name)
        self._provider = load_provider(job.plugin)
        self._plugin_stack = contextlib.ExitStack()
        self._slot_stack = contextlib.ExitStack()
        self._runner: Runner | None = None
        self._first_requests: dict[Feed, FirstRequest] = {}
        self._first_by_shape_s: dict[str, float] = {}

    @property
    def runner(self) -> Runner:
        assert self._runner is not None
        return self._runner

    def load(self) -> Loaded:
        plan = self.job.plan
        first = plan.translation.chain[0]
        self.phase("loading the model")
        self.resources = resources = self._provider.open_session(self._plugin_stack, plan)
        with failing_as("load_failed", f"{first.name} could not load the model"):
            started = time.perf_counter()
            session = sessions.create_session(
                plan.model.path, *sessions.build_options(self.job, resources.options)
            )
            load_s = time.perf_counter() - started
        self._runner = Runner(
            session=session,
            run_options=sessions.build_run_options(plan.translation.run_config),
            has_run_entries=bool(plan.translation.run_config),
            allocator=Allocator(self._provider, resources, next(iter(sessions.listed_devices(first)), None)),
            wait=resources.wait,
        )
        self._declared = [*live_tensors(session, "input"), *live_tensors(session, "output")]
        # The runtime records no placement for its own format, and would seem to count no node.
        counts = sessions.can_count_nodes() and not plan.model.path.lower().endswith(".ort")
        self._assignment = assignment.recorded(session) if counts else ()
        nodes = {first.name: 0} | Counter(node.provider for node in self._nodes) if counts else None
        offloads = counts and first.name != CPU_PROVIDER
        facts = SessionFacts(
            providers=tuple(session.get_providers()),
            options=session.get_provider_options(),
            late_options=resources.options,
            nodes=nodes,
        )
        findings = self._provider.validate_session(plan, facts)
        findings += [
            Finding(
                code="provider_dropped",
                message=f"the runtime left {entry.name} out of the session, which has only "
                + ", ".join(facts.providers),
            )
            for entry in plan.translation.chain
            if entry.name not in facts.providers
        ]
        return Loaded(
            load_s=load_s,
            nodes=nodes,
            cpu_operators=Counter(n.operator for n in self._nodes if offloads and n.provider == CPU_PROVIDER),
            assignment=self._assignment if offloads else None,
            late_options=resources.options,
            findings=tuple(findings),
        )

    @property
    def _nodes(self) -> tuple[Node, ...]:
        return tuple(node for entry in self._assignment for node in entry)

    def read_trace(self) -> Assignment:
        with failing_as("profile_failed", "the trace of the first requests cannot be read"):
            self._assignment = assignment.traced(self.runner.session)
        return self._assignment

    def explain(self, log: tuple[LogLine, ...]) -> Explanation:
        return self._provider.explain_placement(self.job.plan, self._nodes, log, self.resources)

    def send_first(self, feed: Feed) -> FirstRequest:
        _refuse_unreadable(self._declared)
        values = self._values_of(feed)
        answers, elapsed_s = self._probe(values, feed.label)
        self._first_by_shape_s.setdefault(feed.label, elapsed_s)
        self._first_requests[feed] = FirstRequest(
            output_shapes={name: _shape(value) for name, value in answers.items()},
            input_bytes=sum(map(value_bytes, values.values())),
            output_bytes=sum(map(value_bytes, answers.values())),
        )
        return self._first_requests[feed]

    def bind(self) -> Bound:
        """Send any first request that is still due, and give every lane a slot for every set of inputs."""
        feeds = self.job.feeds
        self._findings: list[Finding] = []
        self._copies = False
        self.lanes = [
            Lane(f"{self.job.name}-{index}", feed_order(feeds.timed, index))
            for index in range(self.job.plan.settings.concurrency)
        ]
        described = []
        for feed in feeds.timed:
            slots, tensors = self._make_slots(feed)
            described.append(tensors)
            for lane, slot in zip(self.lanes, slots, strict=True):
                lane.add(feed.label, slot)
        for feed in feeds.check_only:
            for lane, slot in zip(self.lanes, self._make_slots(feed)[0], strict=True):
                lane.check_only.append(slot)
        return Bound(
            first_request_s=next(iter(self._first_by_shape_s.values()), 0.0),
            first_by_shape_s=self._first_by_shape_s,
            tensors=tuple(described),
            copies_in_request=self._copies,
            findings=tuple(dict.fromkeys(self._findings)),
        )

    def run_once(self, feed: Feed) -> dict[str, Value]:
        return self._probe(tensor_files.load(feed.path), feed.label)[0]

    def unbound_session(self) -> Any:
        """Give a session for unbound requests. A captured graph must meet only the lanes' buffers."""
        if not self.job.plan.translation.replays_buffers:
            return self.runner.session
        self.phase("loading the model")
        options = sessions.build_options(self.job, self.resources.options)
        return sessions.create_session(self.job.plan.model.path, *options)

    def _values_of(self, feed: Feed) -> dict[str, Value]:
        return tensor_files.load(feed.path)

    def _probe(self, values: Mapping[str, Value], label: str) -> tuple[dict[str, Value], float]:
        """The outputs of one unbound request, and its seconds."""
        runner = self.runner
        run_options = runner.run_options if runner.has_run_entries else None
        session = runner.session
        with failing_as("request_failed", "the first request failed" + (f" with {label}" if label else "")):
            session = self.unbound_session()
            self.phase("running the first request", limit="request")
            started = time.perf_counter()
            return run_unbound(session, values, run_options), time.perf_counter() - started

    def _make_slots(self, feed: Feed) -> tuple[list[Slot], dict[str, TensorResult]]:
        answered = (self._first_requests.get(feed) or self.send_first(feed)).output_shapes
        values = self._values_of(feed)
        shapes = {name: shape for name, value in values.items() if (shape := _shape(value)) is not None}
        tensors = tuple(
            self._confirmed(tensor, answered[tensor.name]) if tensor.role == "output" else tensor
            for tensor in resolve(self._declared, shapes)
        )
        described = {
            t.name: TensorResult(
                shape=_listed(shapes.get(t.name) if t.role == "input" else answered[t.name]),
                dtype=t.dtype,
                role=t.role,
            )
            for t in tensors
        }
        settings = self.job.plan.settings
        if not all(tensor.bindable for tensor in tensors):
            self._copies = self.job.plan.translation.chain[0].name != CPU_PROVIDER
            return [
                self._first_use(lane, PlainSlot(self.runner, tensors, values)) for lane in self.lanes
            ], described

        allocation = self._provider.plan_allocation(settings, tensors, self.job.plan.host)
        placements = [*allocation.inputs.values(), *allocation.outputs.values()]
        self._copies |= not allocation.reads_host_memory and any(p.memory != "device" for p in placements)
        slots = []
        for lane in self.lanes:
            with failing_as("bind_failed", "the buffers could not be bound"):
                slots.append(BoundSlot(self._slot_stack, self.runner, tensors, allocation, values))
            self._first_use(lane, slots[-1])
        if allocation.read_back:
            self._note_read_back(slots[0])
        for name, placement in allocation.inputs.items():
            described[name].memory, described[name].preallocated = placement.memory, True
        for name, (returned, memory) in slots[0].describe_outputs().items():
            described[name].shape, described[name].memory = list(returned), memory
            described[name].preallocated = allocation.outputs[name].preallocate
        return list(slots), described

    def _note_read_back(self, slot: BoundSlot) -> None:
        if slot.read_back_output is not None:
            self._copies = True
            message = (
                f'each request waits for the device by copying the output "{slot.read_back_output}" '
                "to the host, inside the timing"
            )
            self._findings.append(Finding(code="read_back", severity="info", key="memory", message=message))
        elif any(memory == "device" for _, memory in slot.describe_outputs().values()):
            message = "every output in device memory is empty, so no request can wait for the device"
            hint = "The latency may be only the time to launch the work. Use inputs that give an output."
            self._findings.append(Finding(code="not_waited", severity="warning", message=message, hint=hint))

    def _first_use(self, lane: Lane, slot: Slot) -> Slot:
        """Every lane meets every shape before any timing, whatever the warm-up is."""
        self.phase("warming up", limit="request")
        with failing_as("request_failed", "a request failed in the warm-up"):
            lane.submit(slot.request).result()
        return slot

    def _confirmed(self, tensor: Tensor, actual: tuple[int, ...] | None) -> Tensor:
        """Exporters get shapes wrong, and a buffer of the wrong size fails or corrupts memory."""
        # For an output that is also an input, the runtime hands back the input and fills no buffer.
        is_input = any(t.name == tensor.name and t.role == "input" for t in self._declared)
        if not tensor.static or actual is None or (actual == tensor.shape and not is_input):
            return tensor
        # The runtime gives an unknown rank as no dimensions, like a scalar.
        if tensor.shape and actual != tensor.shape:
            self._findings.append(
                Finding(
                    code="declared_shape_wrong",
                    severity="warning",
                    message=f'the output "{tensor.name}" is declared as {list(tensor.shape)} but came out as '
                    f"{list(actual)}, so it is not pre-allocated",
                )
            )
        return replace(tensor, shape=(None,) * len(actual) or None)

    def close(self) -> None:
        self.phase("closing the session")
        if self._runner is not None and self._runner.wait:
            self._runner.wait()
        while self.lanes:
            self.lanes.pop().close()
        self._slot_stack.close()
        self._runner = None
        gc.collect()  # The session must be gone before the plugin destroys what it was given.
        self._plugin_stack.close()


def _refuse_unreadable(tensors: list[Tensor]) -> None:
    """Only a binding returns the types that numpy lacks, and only `run` takes what cannot be bound."""
    unbindable = [t.name for t in tensors if not t.bindable]
    packed = [t for t in tensors if t.role == "output" and t.bindable and not ELEMENT_TYPES[t.dtype].numpy]
    if unbindable and packed:
        raise refusal(
            "unsupported_types",
            f'ONNX Runtime\'s Python API cannot return the {packed[0].dtype} output "{packed[0].name}" '
            f'from a model that also has a string, sequence, map or optional ("{unbindable[0]}")',
            key="model",
            hint="Cast that output to float in the model.",
        )


def _shape(value: Any) -> tuple[int, ...] | None:
    return tuple(value.shape) if isinstance(value, np.ndarray | Packed) else None


def _listed(shape: tuple[int, ...] | None) -> list[int | str | None] | None:
    return None if shape is None else list(shape)
