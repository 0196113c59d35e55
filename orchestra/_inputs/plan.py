"""Deciding what each request is fed, without making any of it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._base.machine import memory_limit_bytes
from orchestra._config.fitted import FittedConfig
from orchestra._config.schema import SessionConfig
from orchestra._data import sets
from orchestra._data.sets import DataSet
from orchestra._data.stored import StoredValue
from orchestra._graph.index import is_integer, words
from orchestra._graph.model import Model
from orchestra._graph.walk import weight_names
from orchestra._inputs import assumptions, explicit
from orchestra._inputs.axes.terms import Dimension
from orchestra._inputs.branches import branch_notes
from orchestra._inputs.data import MOST_FINDINGS, check_count, collecting, read_data, single_sizes
from orchestra._inputs.fill import Fill
from orchestra._inputs.guesses import Implied
from orchestra._inputs.reading import Reading, read, single_value
from orchestra._inputs.shapes import Given, Sizes, Solution, Solver, labels
from orchestra._protocol import tensors
from orchestra.plugin import Finding, Tensor

SEQUENCE_ITEMS = 3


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
    sources: Mapping[str, Generated | StoredValue | None]
    """None for an optional input that is left empty."""
    outputs: Mapping[str, StoredValue]

    @property
    def elements(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())


@dataclass(frozen=True, kw_only=True)
class InputPlan:
    feeds: tuple[FeedPlan, ...]
    assumptions: tuple[Finding, ...]
    synthetic: bool
    """Whether any input is made up, as against read from a file or written out in the config."""
    tables: Mapping[str, Any] = field(default_factory=dict)
    guessed_sizes: Mapping[Dimension, int] = field(default_factory=dict)
    """In the first feed, the sizes that rest on no setting."""
    guessed_values: tuple[Tensor, ...] = ()
    """The inputs whose values are made up."""

    def as_config(self) -> dict[str, Any]:
        """The `dims` and `inputs` tables that say what was assumed."""
        return dict(self.tables)


def plan_inputs(model: Model, config: SessionConfig, implied: Implied = MappingProxyType({})) -> InputPlan:
    fitted = config.fitted if isinstance(config, FittedConfig) else {}
    return Planner(model, config, implied).plan(fitted)


class Planner:
    """It reads the config and the graph once, and can then plan for any guess at the sizes."""

    def __init__(
        self, model: Model, config: SessionConfig, implied: Implied, only: DataSet | None = None
    ) -> None:
        """`only` is a set to plan for, in place of those in `data`."""
        self._model, self._config = model, config
        inputs, findings = model.info.inputs, list[Finding]()
        self._given, self._chosen = _read_tables(model, config, findings)
        self._sets, self._data_notes = ([only], []) if only else read_data(model, config, findings)
        generated = [t for t in inputs if not isinstance(self._chosen.get(t.name), StoredValue)]
        self._generated = [t for t in generated if t.name in config.inputs or not self._in_data(t)]
        _check_can_generate(self._generated, findings)
        recorded = self._sets[0].inputs if self._sets else {}
        self._reading = read(model, self._generated, {**recorded, **self._chosen})
        self._reading = _with_one_segment(self._reading, inputs, {**recorded, **self._chosen})
        dims = {name: (size,) if isinstance(size, int) else tuple(size) for name, size in config.dims.items()}
        self._solver = Solver(inputs, dims, implied, self._reading, findings)
        self._steps = _count_steps(self._given, self._sets, self._solver.dims, findings)
        self._faults = findings

    def _in_data(self, tensor: Tensor) -> bool:
        """Say whether every set settles an input. One that leaves out an optional input leaves it empty."""
        return bool(self._config.data) and all(tensor.optional or tensor.name in s.inputs for s in self._sets)

    def plan(self, fitted: Mapping[str, int], *, only_first: bool = False) -> InputPlan:
        """`fitted` holds sizes to use in place of guesses, by each dimension's title."""
        config, inputs, fills = self._config, self._model.info.inputs, self._reading.fills
        findings = self._solver.findings = list(self._faults)
        solved = list(itertools.islice(self._solve(fitted, findings), 1 if only_first else None))
        if not findings and not only_first:
            self._solver.check_every_size_ran()
        if findings:
            raise RefusedError(*list(dict.fromkeys(findings))[:MOST_FINDINGS])
        feeds, solutions = [feed for feed, _ in solved], [solution for _, solution in solved]

        size_bytes = sum(
            _size_bytes(tensor, feed.sources[tensor.name]) for feed in feeds for tensor in inputs
        )
        size_bytes += sum(file.size_bytes for feed in feeds for file in feed.outputs.values())
        _check_memory(size_bytes, _sizing_key(config))
        shapes = [feed.shapes for feed in feeds]
        guessed = {name: fill for name, fill in fills.items() if name not in self._chosen}
        notes, tables = assumptions.describe(
            self._generated, self._solver, solutions, guessed, set(self._given)
        )
        notes += self._branch_notes(feeds)
        notes += assumptions.broken_sums(self._solver, solutions)
        notes += assumptions.out_of_bounds(fills, self._chosen)
        notes += [*assumptions.data_notes(self._sets), *self._data_notes]
        if not config.data:
            notes += sets.beside(self._model)
        notes += assumptions.all_empty(self._generated, shapes)
        ranged = any(isinstance(source, Fill) and source.range for source in self._chosen.values())
        first = solutions[0].choices
        return InputPlan(
            feeds=tuple(
                replace(f, label=label) for f, label in zip(feeds, labels(inputs, shapes), strict=True)
            ),
            assumptions=tuple(notes),
            synthetic=ranged or any(not (self._sets and _is_derived(fill)) for fill in guessed.values()),
            tables=tables,
            guessed_sizes={
                dimension: choice.size
                for dimension, choice in first.items()
                if choice.basis == "guess" or (choice.basis == "fits" and choice.key != "options")
            },
            guessed_values=tuple(tensor for tensor in inputs if tensor.name in guessed),
        )

    def _solve(
        self, fitted: Mapping[str, int], findings: list[Finding]
    ) -> Iterator[tuple[FeedPlan, Solution]]:
        count = 0
        for step in range(self._steps):
            data = self._sets[step % len(self._sets)] if self._sets else DataSet({}, {})
            shaped = {name: shapes[step % len(shapes)] for name, shapes in self._given.items()}
            for name, file in data.inputs.items():
                # An input that replaces one from `data` keeps its shape, unless it has one of its own.
                if file.shape is not None and name not in shaped:
                    shaped[name] = Given(file.shape, "data", str(file.path))
            kept = {name: file for name, file in data.inputs.items() if name not in self._config.inputs}
            sources: dict[str, Fill | StoredValue] = {**self._reading.fills, **kept, **self._chosen}
            outputs = {} if self._config.inputs else data.outputs
            for solution in self._solver.solve(shaped, fitted):
                with collecting(findings):
                    yield _feed(self._model.info.inputs, sources, solution.shapes, outputs), solution
                    count += 1
            check_count(count, findings)

    def _branch_notes(self, feeds: Sequence[FeedPlan]) -> Iterator[Finding]:
        for tensor in self._model.info.inputs:
            if switches := self._reading.switches.get(tensor.name):
                sources = [feed.sources[tensor.name] for feed in feeds]
                values = [
                    single_value(self._model, tensor, each.fill if isinstance(each, Generated) else each)
                    for each in sources
                ]
                yield from branch_notes(tensor.name, switches, [each for each in values if each is not None])


def _with_one_segment(
    reading: Reading, inputs: Sequence[Tensor], given: Mapping[str, Fill | StoredValue]
) -> Reading:
    """Beside real ids, give the segments that a tokenizer gives for a single text."""
    real = {
        name for name, each in given.items() if isinstance(each, StoredValue) or isinstance(each.value, list)
    }
    integers = [tensor for tensor in inputs if is_integer(tensor.dtype)]
    if not any(t.name in real and words(t.name) & {"ids", "tokens"} for t in integers):
        return reading
    segments = [t.name for t in integers if words(t.name) & {"type", "types", "segment", "segments"}]
    zero = Fill(value=0, reason="one segment, beside real ids")
    return reading._replace(fills={n: zero if n in segments else fill for n, fill in reading.fills.items()})


def _read_tables(
    model: Model, config: SessionConfig, findings: list[Finding]
) -> tuple[dict[str, list[Given]], dict[str, Fill | StoredValue]]:
    inputs = {tensor.name: tensor for tensor in model.info.inputs}
    given: dict[str, list[Given]] = {}
    chosen: dict[str, Fill | StoredValue] = {}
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
            with collecting(findings):
                shapes, source = explicit.read_table(model, inputs[name], table, single_sizes(config))
                if shapes:
                    given[name] = shapes
                if source is not None:
                    chosen[name] = source
    return given, chosen


def _check_can_generate(inputs: Sequence[Tensor], findings: list[Finding]) -> None:
    for tensor in inputs:
        if tensor.kind == "sparse" or tensor.dtype not in tensors.ELEMENT_TYPES:
            what = "a sparse tensor" if tensor.kind == "sparse" else "of an unknown type"
            message = f'the input "{tensor.name}" is {what}, which Orchestra cannot feed'
            findings.append(Finding(code="input_unsupported", message=message, key="model"))


def _count_steps(
    given: Mapping[str, list[Given]],
    data: Sequence[DataSet],
    dims: Mapping[str, Sizes],
    findings: list[Finding],
) -> int:
    """The length of the lists that go in step."""
    check_count(math.prod(len(values) for values in dims.values()), findings)
    counts = {"data": len(data)} | {shapes[0].key: len(shapes) for shapes in given.values()}
    counts = {key: count for key, count in counts.items() if count > 1}
    if len(set(counts.values())) > 1:
        message = "these go in step, but differ in length: " + ", ".join(
            f"{k} has {n}" for k, n in counts.items()
        )
        findings.append(Finding(code="shapes_out_of_step", message=message, key=list(counts)[-1]))
        return 0
    return max(counts.values(), default=1)


def _is_derived(fill: Fill) -> bool:
    """Say whether its values follow from the other inputs, and so are as real as they are."""
    return bool(fill.value is not None or fill.counts_up or fill.length_of or fill.sides_of or fill.tells_of)


def _sizing_key(config: SessionConfig) -> str:
    """Name the key that most likely sets the size of the inputs."""
    if config.dims:
        return "dims"
    return "data" if config.data else "inputs"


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
    sources: Mapping[str, Fill | StoredValue],
    shapes: Mapping[str, Sizes],
    outputs: Mapping[str, StoredValue],
) -> FeedPlan:
    settled: dict[str, Generated | StoredValue | None] = {}
    fed: dict[str, Sizes] = {}
    for tensor in inputs:
        source = sources.get(tensor.name)
        if isinstance(source, Fill) and source.value is not None:
            explicit.check_fits(tensor, source.value, shapes[tensor.name])
        entry = Generated(source.settled(shapes), shapes[tensor.name]) if isinstance(source, Fill) else source
        settled[tensor.name] = entry
        if tensor.kind == "tensor" and entry is not None and entry.shape is not None:
            fed[tensor.name] = entry.shape
    return FeedPlan(label="", shapes=fed, sources=settled, outputs=outputs)


def _size_bytes(tensor: Tensor, source: Generated | StoredValue | None) -> int:
    if isinstance(source, Generated):
        return tensors.size_bytes(tensor.dtype, source.shape) * (
            SEQUENCE_ITEMS if tensor.kind == "sequence" else 1
        )
    return source.size_bytes if source else 0
