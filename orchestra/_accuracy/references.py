"""Answering samples on the reference: with a model, or with its original."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from orchestra._accuracy.kept import Answer, KeptAnswers
from orchestra._accuracy.task import Task, Tensors
from orchestra._base.findings import refusal
from orchestra._config.schema import SessionConfig
from orchestra._data.samples import Samples, open_samples
from orchestra._graph.model import Model
from orchestra._inputs.sample_feeds import SampleFeeds
from orchestra._protocol.programs import TOKENS
from orchestra._protocol.tensors import Value
from orchestra._reference.conversion import converted_inputs, dequantised_outputs
from orchestra._reference.estimates import load_arrays
from orchestra._reference.session import reference_session
from orchestra._runtime.values import run_unbound

Feed = Mapping[str, Value]


class Answerer(Protocol):
    def answers(self, indices: Sequence[int], feed: Feed) -> list[Any]:
        """Give the task's answer to each of the samples at `indices`, which `feed` holds."""


def read_answers(task: Task[Any], model: Model, feed: Feed, outputs: Feed, count: int = 1) -> list[Any]:
    """Give the task's answer for each of the first `count` rows of a request."""
    inputs, arrays = load_arrays(feed), load_arrays({name: outputs[name] for name in task.outputs})
    arrays = dequantised_outputs(model, arrays, {name: np.zeros(0) for name in arrays if name != TOKENS})
    if count == 1:
        return [task.read(inputs, arrays)]
    return [task.read(_row(inputs, row), _row(arrays, row)) for row in range(count)]


def _row(values: Tensors, row: int) -> Tensors:
    return {name: value[row : row + 1] if np.ndim(value) else value for name, value in values.items()}


class OnReference:
    """A model on the reference, which answers the samples of a session."""

    def __init__(
        self, task: Task[Any], model: Model, custom_ops: str | None = None, kept: KeptAnswers | None = None
    ) -> None:
        self._task = task
        self._model = model
        self._names: Mapping[str, str] = {}
        """The model's own names for the task's outputs, where they may differ."""
        self._session = reference_session(model.info.path, custom_ops, for_many_samples=True)
        self._answer: Answer = self._run
        if kept:
            self._answer = kept.remembering(self._run, [model], (custom_ops, task.outputs))

    def answers(self, indices: Sequence[int], feed: Feed) -> list[Any]:
        return read_answers(self._task, self._model, feed, self._answer(feed), len(indices))

    def _run(self, feed: Feed) -> Feed:
        outputs = run_unbound(self._session, feed)
        return {name: outputs[self._names.get(name, name)] for name in self._task.outputs}


class Original(OnReference):
    """It shares its conversion's tensors if it takes the same, and otherwise makes its own."""

    def __init__(
        self,
        task: Task[Any],
        source: str,
        model: Model,
        own: Model,
        config: SessionConfig,
        samples: Samples,
        kept: KeptAnswers | None = None,
    ) -> None:
        super().__init__(task, model, config.custom_ops, kept)
        self._own = own
        self._names = paired_outputs(task, own, model)
        self._feeds = None
        if samples.kind not in ("arrays", "tensors") and not _takes_the_same(own, model):
            config = _for_original(config, source, model)
            found = open_samples(model, config)
            assert found is not None
            self._feeds = SampleFeeds(model, config, found)

    def answers(self, indices: Sequence[int], feed: Feed) -> list[Any]:
        if self._feeds is None:
            return super().answers(indices, {**feed, **converted_inputs(feed, self._own, self._model)})
        return [OnReference.answers(self, [index], self._feeds(index))[0] for index in indices]


def paired_outputs(task: Task[Any], own: Model, original: Model) -> dict[str, str]:
    """Give the original's name for each output that the task reads. A lone output may have been renamed."""
    theirs = [tensor.name for tensor in original.info.outputs]
    if len(theirs) == len(own.info.outputs) == 1:
        return dict.fromkeys(task.outputs, theirs[0])
    if missing := [name for name in task.outputs if name not in theirs]:
        message = f'the original has no output named "{missing[0]}"'
        raise refusal(
            "original_unfit", message, key="verify.against", hint=f"It has: {', '.join(theirs[:8])}."
        )
    return {name: name for name in task.outputs}


def _takes_the_same(own: Model, original: Model) -> bool:
    theirs = {tensor.name: tensor for tensor in original.info.inputs}
    if {t.name: t.dtype for t in own.info.inputs} != {name: t.dtype for name, t in theirs.items()}:
        return False
    for tensor in own.info.inputs:
        ours, other = tensor.shape or (), theirs[tensor.name].shape or ()
        if len(ours) != len(other) or any(
            isinstance(b, int) and a != b for a, b in zip(ours, other, strict=True)
        ):
            return False
    return True


def _for_original(config: SessionConfig, source: str, model: Model) -> SessionConfig:
    """The exporter's files may lie beside either model."""
    checks = config.checks.model_copy(update={"against": config.model})
    inputs = {name: table for name, table in config.inputs.items() if name in model.types}
    return config.model_copy(update={"model": source, "verify": checks, "inputs": inputs})
