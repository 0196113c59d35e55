"""Planning a stream: its states, and what each step is fed."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._base.machine import memory_limit_bytes
from orchestra._base.units import format_size
from orchestra._config.programs import MAX_STEPS, StreamConfig
from orchestra._config.schema import InputConfig, SessionConfig
from orchestra._data import stored
from orchestra._graph.model import Model
from orchestra._inputs.assumptions import data_notes
from orchestra._inputs.data import checks_recorded_outputs, read_data
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.values import make_feed
from orchestra._programs.chunks import Chunks, cut
from orchestra._programs.drafts import Draft, assumed
from orchestra._programs.pairing import Pair, differing_axes, find_pairs, fits, sounds_like_state
from orchestra._protocol.programs import Call, Chain, Program, Source
from orchestra._protocol.tensors import ELEMENT_TYPES, Value
from orchestra._result.steps import StreamResult
from orchestra.plugin import Finding, Tensor

_USUAL_STEPS = 100
_SETTING_ELEMENTS = 16

Recording = dict[str, NDArray[Any]]


def draft_stream(
    model: Model, config: SessionConfig, bounds: Mapping[str, tuple[tuple[int, int], ...]]
) -> Draft:
    asked = config.stream if isinstance(config.stream, StreamConfig) else StreamConfig()
    _check_types(model)
    findings: list[Finding] = []
    state = _states(model, asked, findings)
    inputs = {tensor.name: tensor for tensor in model.info.inputs}
    recordings = _recordings(model, config, findings)
    chunked = [
        {
            name: chunks
            for name, array in recording.items()
            if name not in state and (chunks := cut(name, array, _declared(inputs[name], config), asked))
        }
        for recording in recordings
    ]
    steps = _count_steps(asked, recordings, chunked, findings)
    tables = _one_step(config, state, recordings[0], chunked[0])
    plan = plan_inputs(
        model, config.model_copy(update={"stream": None, "data": [], "inputs": tables}), bounds
    )
    one, other = (make_feed(model, plan, 0, seed) for seed in (0, 1))
    random = [name for name in inputs if not np.array_equal(one[name], other[name])]  # type: ignore[arg-type]
    random = [name for name in random if name not in recordings[0]]
    varying = {*chunked[0], *(name for name in random if name not in state)}
    feeds = [(index, which) for which in range(len(recordings)) for index in range(len(plan.feeds))]
    _check_memory(steps * len(feeds) * sum(np.asarray(one[name]).nbytes for name in varying))

    def feed(place: int, seed: int) -> dict[str, Value]:
        index, which = feeds[place]
        made = make_feed(model, plan, index, seed) | recordings[which]
        if drawn := varying - chunked[which].keys():
            sets = [make_feed(model, plan, index, seed * MAX_STEPS + step) for step in range(steps)]
            made |= {name: np.array([each[name] for each in sets]) for name in drawn}
        return made | {name: np.ascontiguousarray(c.rows[:steps]) for name, c in chunked[which].items()}

    def source(tensor: Tensor) -> Source:
        if tensor.name in state:
            return Source(role="carried", dtype=tensor.dtype, name=state[tensor.name])
        return Source(role="chunk" if tensor.name in varying else "fed", dtype=tensor.dtype, name=tensor.name)

    outputs = tuple(tensor.name for tensor in model.info.outputs)
    call = Call(inputs={name: source(tensor) for name, tensor in inputs.items()}, outputs=outputs)
    chain = Chain(calls=(call,))
    answers = tuple(name for name in outputs if name not in state.values()) or outputs
    labels = [plan.feeds[index].label for index, _ in feeds]
    return Draft(
        program=Program(kind="stream", steps=steps, first=chain, later=chain, answers=answers),
        models={"": model},
        shapes={"": [dict(each.shapes) for each in plan.feeds]},
        labels=labels,
        make_feed=feed,
        synthetic=bool(random),
        findings=[*findings, *plan.assumptions],
        tables={**plan.as_config(), "stream": {"steps": steps, "state": state}},
        stream=StreamResult(steps=steps, labels=list(dict.fromkeys(labels)), state=state),
    )


def _check_types(model: Model) -> None:
    for tensor in (*model.info.inputs, *model.info.outputs):
        element = ELEMENT_TYPES.get(tensor.dtype)
        if not (tensor.bindable and element and element.numpy):
            what = tensor.dtype if tensor.kind == "tensor" and not tensor.optional else "no plain tensor"
            message = f'"{tensor.name}" is {what}, and a stream takes only tensors of numpy\'s number types'
            raise refusal("unsupported_types", message, key="stream")


def _states(model: Model, asked: StreamConfig, findings: list[Finding]) -> dict[str, str]:
    inputs, outputs = ({t.name: t for t in side} for side in (model.info.inputs, model.info.outputs))
    for name, output in asked.state.items():
        key = f"stream.state.{name}"
        for role, wanted, known in (("input", name, inputs), ("output", output, outputs)):
            if wanted not in known:
                message = f'the model has no {role} named "{wanted}"'
                raise refusal(f"unknown_{role}", message, key=key, hint=suggest(wanted, known))
        if not _feeds(Pair(inputs[name], outputs[output])):
            first, second = (f"{t.dtype}{list(t.shape or ())}" for t in (inputs[name], outputs[output]))
            raise refusal("state_unpaired", f'"{output}" is {second}, and "{name}" takes {first}', key=key)
    found = {
        pair.input.name: pair.output.name
        for pair in find_pairs(model)
        if _feeds(pair)
        and pair.input.name not in asked.state
        and pair.output.name not in asked.state.values()
    }
    findings += [
        assumed(f"stream.state.{name}", f"{name}: fed by {output}") for name, output in found.items()
    ]
    state = asked.state | found
    if not asked.state and (loose := [n for n in inputs if sounds_like_state(n) and n not in state]):
        hint = f'Say which feeds it: stream.state = {{ "{loose[0]}" = "OUTPUT" }}. {suggest("", outputs)}'
        raise refusal(
            "state_unpaired", f'no output pairs with the input "{loose[0]}"', key="stream", hint=hint
        )
    if not state:
        hint = 'If it has one, say so: stream.state = { INPUT = "OUTPUT" }.'
        raise refusal("no_state", "the graph shows no output that feeds an input", key="stream", hint=hint)
    return state


def _feeds(pair: Pair) -> bool:
    return fits(pair) and not differing_axes(pair.input, pair.output)


def _declared(tensor: Tensor, config: SessionConfig) -> tuple[int | str | None, ...] | None:
    fixed: dict[object, int] = {name: size for name, size in config.dims.items() if isinstance(size, int)}
    return None if tensor.shape is None else tuple(fixed.get(size, size) for size in tensor.shape)


def _recordings(model: Model, config: SessionConfig, findings: list[Finding]) -> list[Recording]:
    """Read each stream's arrays whole."""
    inputs = {tensor.name: tensor for tensor in model.info.inputs}
    files = {
        name: stored.open_file(model, inputs[name], Path(table.file))
        for name, table in config.inputs.items()
        if table.file and name in inputs
    }
    faults: list[Finding] = []
    sets, notes = read_data(model, config, faults)
    if faults:
        raise RefusedError(*faults)
    findings += [*data_notes(sets), *notes]
    if checks_recorded_outputs(config) and any(each.outputs or each.incomplete for each in sets):
        message = "its recorded outputs could not be used, since a stream is checked against the reference"
        raise refusal("data_unused", message, key="data", hint="Save only the inputs.")
    found = [{n: f for n, f in each.inputs.items() if n not in config.inputs} | files for each in sets]
    found = found or [files]
    _check_memory(sum(file.size_bytes for each in found for file in each.values()))
    return [
        {n: np.asarray(stored.load(model, inputs[n], file)) for n, file in each.items()} for each in found
    ]


def _count_steps(
    asked: StreamConfig,
    recordings: list[Recording],
    chunked: list[dict[str, Chunks]],
    findings: list[Finding],
) -> int:
    if len({repr(sorted((n, c.rows.shape[1:]) for n, c in each.items())) for each in chunked}) > 1:
        raise refusal("bad_chunk", "these streams do not give chunks of the same shapes", key="data")
    counts = {len(chunks.rows) for each in chunked for chunks in each.values()}
    if not counts:
        if asked.chunk or asked.overlap:
            message = "no data is long enough to be cut into chunks"
            hint = "Give a recording in data, or in inputs.NAME.file."
            raise refusal(
                "bad_chunk", message, key="stream.chunk" if asked.chunk else "stream.overlap", hint=hint
            )
        if recordings[0] and not asked.steps:
            message = "the data is one step's, and the model does not say how to cut it"
            hint = "Set stream.chunk, or give an array with a first axis for the steps."
            raise refusal("bad_chunk", message, key="stream.chunk", hint=hint)
        return asked.steps or _USUAL_STEPS
    if (asked.steps or 0) > min(counts):
        raise refusal("too_many_steps", f"the data has only {min(counts):,} chunks", key="stream.steps")
    steps = asked.steps or min(*counts, MAX_STEPS)
    if steps < max(counts) and not asked.steps:
        message = f"a recording has {max(counts):,} chunks, and a stream at most {MAX_STEPS:,} steps"
        if len(counts) > 1:
            message = (
                f"the recordings have {min(counts):,} to {max(counts):,} chunks, and must be equally long"
            )
        hint = f"Cut them to length, or set stream.steps = {steps} to use only the start."
        raise refusal("data_unused", message, key="stream", hint=hint)
    for name, chunks in chunked[0].items():
        findings.append(assumed("stream", f"{name}: {len(chunks.rows):,} chunks, {chunks.how}"))
    if steps < max(counts):
        findings.append(
            assumed("stream", f"each stream ends after {steps:,} of up to {max(counts):,} chunks")
        )
    return steps


def _one_step(
    config: SessionConfig, state: Mapping[str, str], recording: Recording, chunked: Mapping[str, Chunks]
) -> dict[str, InputConfig]:
    """Give the tables of a plain session that takes the stream's first step."""
    tables = dict(config.inputs)
    for name in state:
        table = tables.get(name, InputConfig())
        if table.value is None and table.range is None:
            tables[name] = table.model_copy(update={"value": 0})
    for name, array in recording.items():
        step = chunked[name].rows[0] if name in chunked else array
        setting = step.size <= _SETTING_ELEMENTS and np.isfinite(step).all()  # It may choose a branch.
        tables[name] = InputConfig(shape=list(step.shape), value=step.tolist() if setting else 0)
    return tables


def _check_memory(size_bytes: int) -> None:
    if size_bytes > memory_limit_bytes() // 4:
        message = f"the streams would take {format_size(size_bytes)}, over a quarter of this machine's memory"
        raise refusal("inputs_too_large", message, key="stream", hint="Use fewer steps, or shorter data.")
