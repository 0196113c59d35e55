"""Running a program on the CPU provider: as the reference, with its state lost, or as its twin."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference
from orchestra._protocol.programs import PROMPT, TOKENS, Call, Program, Source
from orchestra._protocol.traces import Runnable
from orchestra._reference.session import reference_session
from orchestra._reference.spread import measure_spreads
from orchestra._runtime.calls import LoadedCall
from orchestra._runtime.programs import Stepper, StepTensors, stack
from orchestra._runtime.values import error_text, read_host_value

ReferenceSessions = Mapping[str, Any]

_NO_KERNEL = "NOT_IMPLEMENTED"
_FEW_STEPS = 8


def reference_sessions(runnable: Runnable, read: Callable[[str], Model]) -> ReferenceSessions:
    models = {part: read(source) for part, source in runnable.models.items()}
    if any(model.info.contexts for model in models.values()):
        raise ValueError("a compiled model runs only on the provider that compiled it")
    return {part: reference_session(model.info.path, runnable.custom_ops) for part, model in models.items()}


@contextlib.contextmanager
def open_stepper(program: Program, sessions: ReferenceSessions, feed: Mapping[str, Any]) -> Iterator[Stepper]:
    """Past and present are apart here even where the provider shares them, so that is checked too."""
    if PROMPT in feed:
        program = program.sized(feed[PROMPT].shape[1])
    stages = {part: LoadedCall(session=each, run_options=ort.RunOptions()) for part, each in sessions.items()}
    with contextlib.closing(Stepper(program.unshared(), stages, {})) as stepper:
        yield stepper


def make_traces(
    runnable: Runnable,
    read: Callable[[str], Model],
    feeds: tuple[Feed, ...],
    on_progress: Callable[[], object],
) -> list[Reference]:
    references, sessions, program = [], None, runnable.program
    random = sorted({name for source in runnable.models.values() for name in read(source).random_ops})
    for feed in feeds:
        try:
            on_progress()
            sessions = sessions or reference_sessions(runnable, read)
            inputs = tensors.load(feed.path)
            with open_stepper(program, sessions, inputs) as stepper:
                traced = stepper.trace(inputs, None, read_host_value)
                found = _random_answers(stepper, inputs, traced, on_progress) if random else Reference()
        except Exception as error:  # The runtime's exceptions share no narrower base.
            reason = f"the reference failed on the CPU provider: {error_text(error)}"
            references.append(
                Reference(reason=reason, rejected=bool(sessions) and _NO_KERNEL not in str(error))
            )
            continue
        tensors.save(path := f"{feed.path}.reference", traced)
        reason = f"the model is random (it has {', '.join(random)})" if found.unstable else ""
        references.append(replace(found, path=path, reason=reason))
    return references


def _random_answers(
    stepper: Stepper, feed: Mapping[str, Any], first: StepTensors, on_progress: Callable[[], object]
) -> Reference:
    """Run a program again and again, to see which answers differ from the `first`, and how far."""
    names, unstable = stepper.program.answers, set[str]()

    def run() -> StepTensors:
        on_progress()
        again = stepper.trace(feed, first.get(TOKENS), read_host_value)
        unstable.update(name for name in names if again[name].tobytes() != first[name].tobytes())
        return {name: again[name] for name in names}

    spreads = measure_spreads(run)
    return Reference(unstable=tuple(sorted(unstable)), spreads=spreads)


def forgetful_trace(
    program: Program, sessions: ReferenceSessions, feed: Mapping[str, Any], forced: NDArray[Any] | None
) -> StepTensors:
    """Give the answers of a provider that loses the state after every step. A few tokens show that."""
    steps = min(program.steps, _FEW_STEPS) if program.kind == "generate" else program.steps
    with open_stepper(replace(program, steps=steps), sessions, feed) as stepper:

        def forgetting() -> Iterator[StepTensors]:
            for step in stepper.steps(feed, forced):
                yield step
                for source in program.states.values():
                    value = stepper.carried[source.name]
                    ctypes.memset(value.data_ptr(), 0, tensors.size_bytes(source.dtype, tuple(value.shape())))

        return stack(forgetting(), steps)


def twin_trace(
    program: Program,
    sessions: ReferenceSessions,
    settings: Mapping[str, Any],
    feed: Mapping[str, Any],
    forced: NDArray[Any] | None,
) -> StepTensors:
    """Run twins, which take `settings` at every call. A generation may give only its first steps."""

    def extended(call: Call) -> Call:
        added = {name: Source(role="fed", dtype="float", name=name) for name in settings}
        return replace(call, inputs=call.inputs | added)

    encoder = extended(program.encoder) if program.encoder else None
    program = replace(program.with_calls(extended), encoder=encoder)
    feed = {**feed, **settings}
    if forced is not None:
        # A twin rounds all its weights at each call, so the forced tokens go in as one long prompt.
        if program.first.width is None and not program.first.capacity:
            prompt = np.concatenate([feed[PROMPT], forced[:-1].T], axis=1)
            whole = {**feed, PROMPT: prompt}
            with open_stepper(replace(program, steps=1), sessions, whole) as stepper:
                next(stepper.steps(whole))
                logits = stepper.carried[program.answers[0]].numpy()
            if logits.ndim == 3 and logits.shape[1] == prompt.shape[1]:
                return {program.answers[0]: logits[:, -len(forced) :].swapaxes(0, 1).copy()}
        program = replace(program, steps=min(len(forced), _FEW_STEPS))
    with open_stepper(program, sessions, feed) as stepper:
        return stack(stepper.steps(feed, forced), program.steps)
