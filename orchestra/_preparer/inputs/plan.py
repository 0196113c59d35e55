"""Deciding what each request is fed, without making any of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._base.machine import memory_limit_bytes
from orchestra._config.schema import SessionConfig
from orchestra._preparer.inputs import explicit, stored
from orchestra._preparer.inputs.assumptions import all_empty, data_notes, describe, out_of_bounds
from orchestra._preparer.inputs.flow import Flow
from orchestra._preparer.inputs.roles import Fill, choose_fill
from orchestra._preparer.inputs.shapes import Given, Implied, Sizes, Solver, labels
from orchestra._preparer.inputs.stored import DataSet, Stored
from orchestra._preparer.model.graph import Model, weight_names
from orchestra._protocol import tensors
from orchestra.plugin import Finding, Tensor

SEQUENCE_ITEMS = 3
_MOST_FEEDS = 10_000
_MOST_FINDINGS = 20


@dataclass(frozen=True)
class Generated:
    fill: Fill
    shape: Sizes
    """For a sequence, the shape of each item."""


@dataclass(frozen=True, kw_only=True)
class FeedPlan:
    """One set of inputs."""

    label: str
    shapes: dict[str, Sizes]
    sources: Mapping[str, Generated | Stored | None]
    """None for an optional input that is left empty."""
    outputs: Mapping[str, Stored]


@dataclass(frozen=True, kw_only=True)
class InputPlan:
    feeds: tuple[FeedPlan, ...]
    assumptions: tuple[Finding, ...]
    synthetic: bool
    """Whether any input is made up, as against read from a file or written out in the config."""
    tables: Mapping[str, Any] = field(default_factory=dict)

    def as_config(self) -> dict[str, Any]:
        """The `dims` and `inputs` tables that say what was assumed."""
        return dict(self.tables)


def plan_inputs(model: Model, config: SessionConfig, implied: Implied = MappingProxyType({})) -> InputPlan:
    # Planning a session and making its inputs ask for the same plan, one after the other.
    asked = (config, dict(implied or {}))
    if _latest and _latest[0][0] is model and _latest[0][1] == asked:
        return _latest[0][2]
    _latest[:] = [(model, asked, _plan_inputs(model, *asked))]
    return _latest[0][2]


_latest: list[tuple[Model, object, InputPlan]] = []


def _plan_inputs(
    model: Model, config: SessionConfig, implied: Mapping[str, tuple[tuple[int, int], ...]]
) -> InputPlan:
    inputs = model.info.inputs
    findings: list[Finding] = []
    given, chosen = _read_tables(model, config, findings)
    sets, unused = _read_data(model, config, findings)
    generated = [t for t in inputs if not isinstance(chosen.get(t.name), Stored)]
    generated = [t for t in generated if not config.data or t.name in config.inputs]
    _check_can_generate(generated, findings)
    needs_graph = generated or any(not tensor.static for tensor in inputs)
    flow = Flow(model.proto) if model.proto is not None and needs_graph else None
    fills = {t.name: choose_fill(flow, t, inputs) for t in generated if t.dtype in tensors.ELEMENT_TYPES}
    dims = {name: (size,) if isinstance(size, int) else tuple(size) for name, size in config.dims.items()}
    solver = Solver(inputs, dims, implied, flow, fills, findings)

    feeds = []
    for step in range(_count_steps(given, sets, solver.dims, findings)):
        data = sets[step % len(sets)] if sets else DataSet({}, {})
        shaped = {name: shapes[step % len(shapes)] for name, shapes in given.items()}
        for name, file in data.inputs.items():
            # An input that replaces one from `data` keeps its shape, unless it has one of its own.
            if file.shape is not None and name not in shaped:
                shaped[name] = Given(file.shape, "data", str(file.path))
        sources: dict[str, Fill | Stored] = {**data.inputs, **fills, **chosen}
        outputs = {} if config.inputs else data.outputs
        for shapes in solver.solve(shaped):
            with _collecting(findings):
                feeds.append(_feed(inputs, sources, shapes, outputs))
        _check_count(len(feeds), findings)
    if not findings:
        solver.check_every_size_ran()
    if findings:
        raise RefusedError(*list(dict.fromkeys(findings))[:_MOST_FINDINGS])

    size_bytes = sum(_size_bytes(tensor, feed.sources[tensor.name]) for feed in feeds for tensor in inputs)
    _check_memory(size_bytes, "dims" if config.dims else "data" if config.data else "inputs")
    names = labels(inputs, [feed.shapes for feed in feeds])
    guessed = {name: fill for name, fill in fills.items() if name not in chosen}
    assumptions, tables = describe(generated, solver, guessed, feeds[0].shapes, set(given))
    assumptions += out_of_bounds(fills, chosen)
    assumptions += data_notes(sets, unused, list(config.inputs))
    assumptions += all_empty(generated, [feed.shapes for feed in feeds])
    ranged = any(isinstance(source, Fill) and source.range for source in chosen.values())
    return InputPlan(
        feeds=tuple(replace(feed, label=label) for feed, label in zip(feeds, names, strict=True)),
        assumptions=tuple(assumptions),
        synthetic=bool(guessed) or ranged,
        tables=tables,
    )


@contextmanager
def _collecting(findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        findings += error.findings


def _read_tables(
    model: Model, config: SessionConfig, findings: list[Finding]
) -> tuple[dict[str, list[Given]], dict[str, Fill | Stored]]:
    inputs = {tensor.name: tensor for tensor in model.info.inputs}
    given: dict[str, list[Given]] = {}
    chosen: dict[str, Fill | Stored] = {}
    for name, table in config.inputs.items():
        if name not in inputs:
            weight = model.proto is not None and name in weight_names(model.proto)
            message = (
                f'"{name}" is a weight, not an input' if weight else f'the model has no input named "{name}"'
            )
            findings.append(
                Finding(
                    code="unknown_input", message=message, key=f"inputs.{name}", hint=suggest(name, inputs)
                )
            )
        elif inputs[name].dtype in tensors.ELEMENT_TYPES:
            with _collecting(findings):
                shapes, source = explicit.read_table(model, inputs[name], table)
                if shapes:
                    given[name] = shapes
                if source is not None:
                    chosen[name] = source
    return given, chosen


def _read_data(
    model: Model, config: SessionConfig, findings: list[Finding]
) -> tuple[list[DataSet], list[Path]]:
    """Also give the files beside the sets that are not used."""
    paths: list[Path] = []
    beside: list[Path] = []
    for entry in config.data:
        with _collecting(findings):
            paths += (found := stored.find_sets(Path(entry)))
            beside += stored.passed_over(Path(entry), found)
    _check_count(len(paths), findings, "data")
    sets = []
    for path in paths:
        with _collecting(findings):
            sets.append(stored.open_set(model, path, set(config.inputs)))
    files = [*paths, *(Path(table.file) for table in config.inputs.values() if table.file)]
    used = {*files, *(file.parent for file in files)}
    return sets, [path for path in beside if path not in used]


def _check_can_generate(inputs: Sequence[Tensor], findings: list[Finding]) -> None:
    for tensor in inputs:
        if tensor.kind == "sparse" or tensor.dtype not in tensors.ELEMENT_TYPES:
            what = "a sparse tensor" if tensor.kind == "sparse" else "of an unknown type"
            message = f'the input "{tensor.name}" is {what}, which Orchestra cannot feed'
            findings.append(Finding(code="input_unsupported", message=message, key="model"))


def _count_steps(
    given: Mapping[str, list[Given]],
    sets: Sequence[DataSet],
    dims: Mapping[str, Sizes],
    findings: list[Finding],
) -> int:
    """The length of the lists that go in step."""
    _check_count(math.prod(len(values) for values in dims.values()), findings)
    counts = {"data": len(sets)} | {shapes[0].key: len(shapes) for shapes in given.values()}
    counts = {key: count for key, count in counts.items() if count > 1}
    if len(set(counts.values())) > 1:
        message = "these go in step, but differ in length: " + ", ".join(
            f"{k} has {n}" for k, n in counts.items()
        )
        findings.append(Finding(code="shapes_out_of_step", message=message, key=list(counts)[-1]))
        return 0
    return max(counts.values(), default=1)


def _check_count(count: int, findings: Sequence[Finding], key: str = "dims") -> None:
    if count > _MOST_FEEDS:
        message = f"this makes {count:,} sets of inputs or more, and the limit is {_MOST_FEEDS:,}"
        too_many = Finding(code="too_many_feeds", message=message, key=key, hint="Use fewer sizes or files.")
        raise RefusedError(*list(dict.fromkeys(findings))[:_MOST_FINDINGS], too_many)


def _check_memory(size_bytes: int, key: str) -> None:
    memory_bytes = memory_limit_bytes()
    if size_bytes > memory_bytes // 2:
        message = (
            f"the inputs would take {size_bytes >> 20:,} MiB, "
            f"over half of this machine's {memory_bytes >> 20:,} MiB of memory"
        )
        raise refusal("inputs_too_large", message, key=key, hint="Use smaller or fewer shapes.")


def _feed(
    inputs: Sequence[Tensor],
    sources: Mapping[str, Fill | Stored],
    shapes: Mapping[str, Sizes],
    outputs: Mapping[str, Stored],
) -> FeedPlan:
    settled: dict[str, Generated | Stored | None] = {}
    fed: dict[str, Sizes] = {}
    for tensor in inputs:
        source = sources.get(tensor.name)
        if isinstance(source, Fill) and source.value is not None:
            explicit.check_fits(tensor, source.value, shapes[tensor.name])
        entry = (
            Generated(_settle(source, shapes), shapes[tensor.name]) if isinstance(source, Fill) else source
        )
        settled[tensor.name] = entry
        if tensor.kind == "tensor" and entry is not None and entry.shape is not None:
            fed[tensor.name] = entry.shape
    return FeedPlan(label="", shapes=fed, sources=settled, outputs=outputs)


def _settle(fill: Fill, shapes: Mapping[str, Sizes]) -> Fill:
    """Turn a rule that refers to another input's size into numbers."""
    place = fill.length_of or fill.index_into
    if place is None:
        return fill
    name, axis = place
    size = shapes[name][axis] if axis < len(shapes[name]) else 1
    return Fill(value=size) if fill.length_of else Fill(range=(0, max(size - 1, 0)), indexes=True)


def _size_bytes(tensor: Tensor, source: Generated | Stored | None) -> int:
    if isinstance(source, Generated):
        return tensors.size_bytes(tensor.dtype, source.shape) * (
            SEQUENCE_ITEMS if tensor.kind == "sequence" else 1
        )
    return source.size_bytes if source else 0
