"""One set of inputs with its reference, and the ways of judging an answer to it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._data.convert import from_numpy
from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.answers import Reference, Tolerance, VerifySettings
from orchestra._reference.estimates import (
    Arrays,
    NoiseEstimate,
    NoiseEstimator,
    NoTwinError,
    is_numeric,
    load_arrays,
)
from orchestra._reference.noise import Noise, is_whole, layout, live_sample
from orchestra._reference.rounding import EXACT, Rounding
from orchestra._result.outputs import OutputCheck
from orchestra._verify.choices import Slack, along, compare_choices, compare_steps
from orchestra._verify.logits import agreement
from orchestra._verify.meanings import Choice, Meanings, Stepped, Unsorted
from orchestra._verify.outputs import ErrorScales, compare, element_limit
from orchestra._verify.selections import judge_selection
from orchestra._verify.tolerances import given_limits
from orchestra.plugin import Precision

Checks = dict[str, OutputCheck]


class ReferenceModel:
    """The model that answers are judged by. Nothing is worked out until it is needed."""

    def __init__(self, standard: VerifySettings, model: Model, on_progress: Callable[[], object]) -> None:
        self.standard = standard
        self.model = model
        self.outputs = {tensor.name: tensor for tensor in model.info.outputs}
        self._on_progress = on_progress

    @functools.cached_property
    def meanings(self) -> Meanings:
        return Meanings(self.model)

    @functools.cached_property
    def studies(self) -> NoiseEstimator:
        return NoiseEstimator(
            self.model, self.standard.custom_ops, self.meanings.inner_tensors, self._on_progress
        )


class InputCheck:
    def __init__(
        self, subject: ReferenceModel, inputs: str, reference: Reference, *, converted: bool
    ) -> None:
        self._subject = subject
        self._standard = subject.standard
        self._inputs = inputs
        self._reference = reference
        self._converted = converted
        self._tolerances = dict(self._standard.tolerances)
        self.study = functools.cache(self._study)
        self._draws = functools.cache(self._draw)

    def check_without_noise(
        self, actual: Arrays, expected: Arrays, others: Sequence[Arrays]
    ) -> tuple[Checks, list[str]]:
        """Judge with no twin. Also give the outputs whose verdict a twin could change."""
        checks, unsettled = {}, []
        self._spare_other_outputs(expected)
        for name in filter(self._tolerances.__contains__, actual):
            if name not in expected or name in self._reference.unstable:
                reason = self._reference.reason or "the reference has no output of that name"
                checks[name] = OutputCheck(verdict="inconclusive", reason=reason)
                continue
            got, want = actual[name], expected[name]
            checks[name] = self._plainly(name, got, want, others, Noise(), masked=self._standard.against)
            if checks[name].verdict == "pass":
                continue
            if (
                not self._standard.against
                and self._shown(name, np.shape(want) if is_numeric(want) else ()) is not None
            ):
                checks[name] = self._plainly(name, got, want, others, Noise())
            meanings = self._subject.meanings
            has_meaning = name in meanings.of or any(name in each.outputs for each in meanings.selections)
            if checks[name].verdict != "pass" and (has_meaning or self.limits_are_measured(name)):
                unsettled.append(name)
        return checks, unsettled

    def limits_are_measured(self, name: str) -> bool:
        return self._tolerances[name] == Tolerance() and name not in self._reference.recorded

    def check_with_noise(
        self,
        names: Iterable[str],
        actual: Arrays,
        expected: Arrays,
        others: Sequence[Arrays],
        study: NoiseEstimate,
    ) -> Checks:
        """Judge these outputs, and any that belong with them, by what they mean and by the model's noise."""
        checks: Checks = {}
        wanted, inner = set(names), self._inner()
        for selection in self._subject.meanings.selections:
            if wanted.intersection(selection.outputs) and selection.selected in inner:
                members = [
                    n for n in selection.outputs if n in self._tolerances and n in actual and n in expected
                ]
                checks |= judge_selection(
                    {name: (actual[name], expected[name]) for name in members},
                    inner[selection.selected].shape[selection.axis],
                    {
                        name: self._given(name, expected[name])
                        for name in members
                        if is_numeric(expected[name])
                    },
                    study,
                    functools.partial(self._draws, selection.outputs),
                )
        # Values that look right are wrong if the places beside them have moved.
        wanted.update(
            name
            for name, meaning in self._subject.meanings.of.items()
            if isinstance(meaning, Unsorted) and meaning.places in wanted
            if name in self._tolerances and name in actual and name in expected
        )
        for name in wanted - checks.keys():
            checks[name] = self._by_meaning(name, actual, expected, inner, study) or self._by_noise(
                name, actual[name], expected[name], others, study
            )
        return checks

    def add_agreement(self, checks: Checks, actual: Arrays, expected: Arrays) -> None:
        """Add the figures that say how good a conversion is."""
        for name, check in checks.items():
            got, want, tolerance = actual[name], expected.get(name), self._tolerances[name]
            check.min_top1, check.max_kl = tolerance.top1, tolerance.kl
            if not isinstance(want, np.ndarray) or np.shape(got) != want.shape or not want.size:
                continue
            shown, asked = self._shown(name, want.shape), (tolerance.top1, tolerance.kl) != (None, None)
            if self._holds_labels(name, want, asked):
                same = (got == want) if shown is None else (got == want)[shown]
                check.rows, check.top1 = int(np.size(same)), float(np.mean(same))
                check.max_kl = check.max_kl if name in self._standard.scored else None
            elif is_numeric(want) and check.rms_error is not None:
                values = live_sample(want, shown)
                check.variance = float(values.var()) if values.size else None
                axis = self._subject.meanings.class_axis(name, want.shape, asked=asked)
                if axis is not None and (found := agreement(got, want, axis, shown)):
                    check.rows, check.top1, check.kl = found.rows, found.top1, min(found.kl, 1e300)

    def _holds_labels(self, name: str, want: NDArray[Any], asked: bool) -> bool:
        if isinstance(self._subject.meanings.of.get(name), Choice):
            return True
        return asked and (not is_numeric(want) or (is_whole(want.dtype) and want.itemsize > 2))

    def _spare_other_outputs(self, expected: Arrays) -> None:
        """A whole session's `top1` and `kl` limit only its class scores, if any output looks like some."""
        general = [
            name
            for name, each in self._standard.tolerances.items()
            if (each.top1, each.kl) != (None, None) and name not in self._standard.scored and name in expected
        ]
        meanings = self._subject.meanings if general else None
        plain = [
            name
            for name in general
            if meanings
            and not (
                isinstance(meanings.of.get(name), Choice) and self._standard.tolerances[name].top1 is not None
            )
            and meanings.class_axis(name, getattr(expected[name], "shape", ()), asked=False) is None
        ]
        if len(plain) < len(general):
            self._tolerances |= {name: replace(self._tolerances[name], top1=None, kl=None) for name in plain}

    def _plainly(
        self, name: str, got: Any, want: Any, others: Sequence[Arrays], noise: Noise, *, masked: bool = True
    ) -> OutputCheck:
        shape = want.shape if is_numeric(want) else None
        scales = ErrorScales(
            noise=noise,
            others=[other[name][1] for other in others if name in other and other[name][0] == shape],
            shown=self._shown(name, shape) if masked and shape else None,
            converted=self._converted,
        )
        tolerance, recorded = self._tolerances[name], name in self._reference.recorded
        check = compare(got, want, tolerance, self._standard.precision, recorded=recorded, scales=scales)
        if scales.shown is not None:
            check.judged_as = "unmasked positions"
        return check

    def _by_noise(
        self, name: str, got: Any, want: Any, others: Sequence[Arrays], study: NoiseEstimate
    ) -> OutputCheck:
        check = self._plainly(name, got, want, others, study.noise(name))
        if check.verdict == "pass" and study.failure and check.noise:
            check.reason = f"its noise is assumed, since the model has no twin: {study.failure}"
        if check.verdict != "fail" or not (
            self.limits_are_measured(name) and is_numeric(got) and is_numeric(want)
        ):
            return check
        if name in self._subject.meanings.unordered and got.shape == want.shape:
            alike = self._plainly(
                name, np.sort(got, None), np.sort(want, None), (), study.noise(name), masked=False
            )
            if alike.verdict == "pass":
                reason = (
                    "it has the right values in another order, which an unsorted TopK behind it may explain"
                )
                return replace(check, verdict="inconclusive", reason=reason)
        return study.in_doubt(name, check, got, want)

    def _by_meaning(
        self, name: str, actual: Arrays, expected: Arrays, inner: Arrays, study: NoiseEstimate
    ) -> OutputCheck | None:
        meaning, got, want = self._subject.meanings.of.get(name), actual[name], expected[name]
        scores = inner.get(meaning.scores) if meaning else None
        tensors_alike = (
            isinstance(got, np.ndarray) and isinstance(want, np.ndarray) and got.shape == want.shape
        )
        if not (meaning and tensors_alike and want.size and isinstance(scores, np.ndarray)):
            return None
        if not is_numeric(scores) or np.isnan(scores).any():
            return None
        noise, shown = study.noise(meaning.scores), self._shown(name, want.shape)
        if isinstance(meaning, Unsorted):
            if meaning.count and want.size * scores.shape[meaning.axis] != scores.size * meaning.count:
                return None
            got, want = (_in_order(each[name], meaning, each, scores) for each in (actual, expected))
            noise = study.noise(name) if meaning.count else noise
            check = self._plainly(name, got, want, (), noise, masked=False)
            # Integers that are made of the places change at a near-tie, which only the twin can show.
            unsure = check.verdict == "fail" and meaning.count and is_whole(want.dtype)
            return None if unsure else replace(check, judged_as="a set of values")
        slack = self._slack(name, scores, noise)
        if isinstance(meaning, Choice):
            order, labels = meaning.ordered, meaning.labels
            return compare_choices(
                got, want, scores, meaning.axis, slack, ordered=order, labels=labels, shown=shown
            )
        if isinstance(meaning, Stepped) and scores.size == want.size and not is_whole(scores.dtype):
            return compare_steps(got, want, scores, meaning.step, slack, shown)
        return None

    def _given(self, name: str, want: NDArray[Any]) -> Tolerance | None:
        recorded = name in self._reference.recorded
        return given_limits(want, self._tolerances[name], self._standard.precision, recorded)

    def _slack(self, name: str, scores: NDArray[Any], noise: Noise) -> Slack:
        if (given := self._given(name, scores)) and given.atol is not None:
            atol, rtol = given.atol, given.rtol or 0.0
            return lambda own: atol + rtol * np.abs(own)
        lying = layout(scores)
        return lambda own: element_limit(own, noise, lying)

    @functools.cached_property
    def _masks(self) -> dict[str, tensors.Value]:
        names = [tensor.name for tensor, _ in self._subject.meanings.masks]
        return {name: v for name, v in tensors.load(self._inputs).items() if name in names} if names else {}

    def _shown(self, name: str, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        output = self._subject.outputs.get(name)
        return self._subject.meanings.shown(output, shape, self._masks) if output else None

    def _inner(self) -> Arrays:
        """Give the tensors behind the outputs. They are kept in a file, since they may be large."""
        names, path = self._subject.meanings.inner_tensors, f"{self._inputs}.inner"
        if not names:
            return {}
        if not Path(path).exists():
            try:
                exact = self._subject.studies.run(tensors.load(self._inputs), EXACT)
            except NoTwinError:
                return {}
            tensors.save(path, {name: from_numpy(exact[name]) for name in names})
        return load_arrays(path)

    def _study(self, precision: Precision, rounding: Rounding, draws: int) -> NoiseEstimate:
        def known() -> Arrays:
            return load_arrays(str(self._reference.path)) | self._inner()

        computed = not (self._standard.against or self._reference.recorded)
        return self._subject.studies.study(
            tensors.load(self._inputs),
            precision,
            rounding,
            draws,
            exact=known if computed else None,
            shown=self._shown,
        )

    def _draw(self, names: tuple[str, ...], rounding: Rounding, draw: int) -> Arrays:
        outputs = self._subject.studies.run(tensors.load(self._inputs), rounding, draw)
        return {name: outputs[name] for name in names}


def _in_order(values: NDArray[Any], meaning: Unsorted, outputs: Arrays, scores: NDArray[Any]) -> NDArray[Any]:
    """Put the values in the order of the scores at their own places, which checks the pairing."""
    axis, places = meaning.axis, outputs.get(meaning.places or "")
    keys = values = along(values, scores, axis)
    if isinstance(places, np.ndarray) and places.size == values.size:
        places = along(places.astype(np.int64), scores, axis)
        keys = np.take_along_axis(scores, np.clip(places, 0, scores.shape[axis] - 1), axis)
    return np.take_along_axis(values, np.lexsort((values, keys), axis), axis)
