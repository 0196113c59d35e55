"""What is expected of a session's single requests."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._data.convert import from_numpy
from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference, VerifySettings
from orchestra._reference.conversion import dequantised_outputs
from orchestra._reference.estimates import (
    Arrays,
    NoiseEstimate,
    NoiseEstimator,
    NoTwinError,
    estimate_noise,
    is_numeric,
    load_arrays,
    samples,
)
from orchestra._reference.reach import Reach, find_reach, output_step
from orchestra._reference.rounding import EXACT, Rounding, is_finer, plain_precision, rounding
from orchestra._verify.expected import Expected, Tensors
from orchestra._verify.meanings import Meanings
from orchestra._verify.verifier import Checks, Verifier
from orchestra.plugin import Precision

_KEPT_SAMPLES = 16
_KEPT_INPUTS = 256


class ReferenceModel:
    """The model that a session's requests are verified by. Nothing is worked out until it is needed."""

    def __init__(
        self, settings: VerifySettings, own: Model, other: Model, on_progress: Callable[[], object]
    ) -> None:
        """`other` is the model of the session that `against` names, or else `own` again."""
        self.settings = settings
        self.own = own
        self.converted = own is not other
        # The twin is of the finer model, and rounds as much as the coarser one does.
        self._twin_is_own = is_finer(own, other)
        self.model = own if self._twin_is_own else other
        self._models = own, other
        self.outputs = {tensor.name: tensor for tensor in self.model.info.outputs}
        self.rounding = functools.cache(
            lambda arithmetic: rounding(arithmetic, own, other, function_bits=settings.function_bits)
        )
        self._on_progress = on_progress
        self._samples = functools.lru_cache(_KEPT_SAMPLES)(lambda path: samples(load_arrays(path)))
        self._expected = functools.lru_cache(_KEPT_INPUTS)(self._new_expected)

    def verify(self, path: str, feed: Feed, reference: Reference, others: Sequence[Reference] = ()) -> Checks:
        """Verify the answer in a tensor file. `others` are the references of other inputs, for the signal."""
        other_answers = [self._samples(other.path) for other in others if other.path]
        return Verifier(self.settings, self._expected(feed, reference), other_answers).verify(path)

    @functools.cached_property
    def meanings(self) -> Meanings:
        return Meanings(self.model)

    @functools.cached_property
    def estimator(self) -> NoiseEstimator:
        inner = self.meanings.inner_tensors
        return NoiseEstimator(
            self.model,
            self.settings.custom_ops,
            inner,
            self._on_progress,
            self._reach,
            self.settings.approximations,
        )

    @functools.cached_property
    def _reach(self) -> Reach:
        own, other = self._models
        return find_reach(self.model, other if self._twin_is_own else own)

    def precision(self, name: str, coarsest: Precision, arithmetic: Precision) -> Precision:
        if coarsest == arithmetic or name not in self._reach.plain:
            return coarsest
        return plain_precision(arithmetic, *self._models)

    def output_step(self, name: str) -> float:
        """Give the step by which the conversion's real numbers differ from the original's."""
        if not self.converted or name not in self.outputs or "float" not in self.outputs[name].dtype:
            return 0.0
        return max(output_step(model, name) for model in self._models)

    def _new_expected(self, feed: Feed, reference: Reference) -> ExpectedRequest:
        if reference.inputs and not self._twin_is_own:
            return ExpectedRequest(self, reference.inputs, reference)
        return ExpectedRequest(self, feed.path, reference)


class ExpectedRequest(Expected):
    def __init__(self, model: ReferenceModel, inputs: str, reference: Reference) -> None:
        super().__init__(reference, estimator=functools.cache(self._estimate))
        self.converted = model.converted
        self._model = model
        self._inputs = inputs
        self._other_ties: dict[Precision, list[str]] = {}
        self._twin_outputs = functools.cache(self._run_twin)

    def load(self, answer: Tensors) -> tuple[Arrays, Arrays]:
        actual, wanted = super().load(answer)
        if self._model.settings.against:
            actual = dequantised_outputs(self._model.own, actual, wanted)
        return actual, wanted

    @functools.cached_property
    def meanings(self) -> Meanings:
        return self._model.meanings

    def precision(self, name: str, coarsest: Precision, arithmetic: Precision) -> Precision:
        return self._model.precision(name, coarsest, arithmetic)

    def other_ties(self, name: str, arithmetic: Precision) -> list[Any]:
        """They are kept in files, since they may be large."""
        if arithmetic not in self._other_ties:
            bits = self._model.rounding(arithmetic).values
            answers = self._model.estimator.other_ties(tensors.load(self._inputs), bits)
            paths = [f"{self._inputs}.ties-{arithmetic}-{number}" for number in range(len(answers))]
            for path, answer in zip(paths, answers, strict=True):
                tensors.save(path, {n: from_numpy(value) for n, value in answer.items() if is_numeric(value)})
            self._other_ties[arithmetic] = paths
        answers = [load_arrays(path) for path in self._other_ties[arithmetic]]
        return [answer[name] for answer in answers if name in answer]

    def inner(self) -> Arrays:
        """They are kept in a file, since they may be large."""
        names, path = self.meanings.inner_tensors, f"{self._inputs}.inner"
        if not names:
            return {}
        if not Path(path).exists():
            try:
                exact = self._run_twin(tuple(names), EXACT, 0)
            except NoTwinError:
                return {}
            tensors.save(path, {name: from_numpy(value) for name, value in exact.items()})
        return load_arrays(path)

    def shown(self, name: str, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        output = self._model.outputs.get(name)
        return self.meanings.shown(output, shape, self._masks) if output else None

    def twin_outputs(self, names: tuple[str, ...], rounding: Rounding, draw: int) -> Arrays:
        return self._twin_outputs(names, rounding, draw)

    @functools.cached_property
    def _masks(self) -> dict[str, tensors.Value]:
        names = [tensor.name for tensor, _ in self.meanings.masks]
        if not names:
            return {}
        return {name: value for name, value in tensors.load(self._inputs).items() if name in names}

    def _estimate(self, precision: Precision, arithmetic: Precision, draws: int) -> NoiseEstimate:
        def known() -> Arrays:
            return load_arrays(self._values) | self.inner()

        computed = not (self._model.settings.against or self.reference.recorded)
        found = estimate_noise(
            functools.partial(self._model.estimator.run, tensors.load(self._inputs)),
            precision,
            self._model.rounding(arithmetic),
            draws,
            exact=known if computed else None,
            shown=self.shown,
            precision_of=lambda name: self.precision(name, precision, arithmetic),
        )
        for name, noise in found.measured.items():
            found.measured[name] = replace(noise, step=self._model.output_step(name))
        return found

    def _run_twin(self, names: tuple[str, ...], rounding: Rounding, draw: int) -> Arrays:
        outputs = self._model.estimator.run(tensors.load(self._inputs), rounding, draw)
        return {name: outputs[name] for name in names}
