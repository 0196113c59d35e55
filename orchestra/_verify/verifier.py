"""Judging a session's answers. Each step is taken only for the outputs that the one before left unsettled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from orchestra._graph.model import Model
from orchestra._judge.checks import coarsest
from orchestra._protocol.answers import Feed, Reference, Tolerance, VerifySettings
from orchestra._reference.conversion import dequantised_outputs
from orchestra._reference.estimates import DRAWS, Arrays, is_numeric, load_arrays
from orchestra._reference.noise import sample
from orchestra._reference.rounding import rounding
from orchestra._result.outputs import OutputCheck
from orchestra._verify.input_check import InputCheck, ReferenceModel
from orchestra.plugin import Precision

LOWER: tuple[Precision, ...] = ("fp16", "bf16")
_CLEAR_NOISES = 2.0  # One draw may overstate the noise, but hardly by the rest of the limit.
_LEAST_EXPLAINED = 0.05
_KEPT_SAMPLES = 16
_KEPT_QUESTIONS = 256


class Verifier:
    def __init__(
        self,
        standard: VerifySettings,
        model: Model,
        reference_model: Model,
        on_progress: Callable[[], object],
    ) -> None:
        self.standard = standard
        self._model = model
        self._models = (model,) if model is reference_model else (model, reference_model)
        # The twin is of the finer model, and rounds as much as the coarser one does.
        self._studies_own = reference_model.precision == "quantised" and model.precision != "quantised"
        self._subject = ReferenceModel(standard, model if self._studies_own else reference_model, on_progress)
        self._rounding = functools.cache(
            lambda arithmetic: rounding(arithmetic, *self._models, function_bits=standard.function_bits)
        )
        self._samples = functools.lru_cache(_KEPT_SAMPLES)(_samples)
        self._question = functools.lru_cache(_KEPT_QUESTIONS)(self._new_question)

    def judge(
        self, path: str, feed: Feed, reference: Reference, others: Sequence[Reference] = ()
    ) -> dict[str, OutputCheck]:
        """Judge the answer in a tensor file. `others` are the references of other inputs, for the signal."""
        standard, question = self.standard, self._question(feed, reference)
        others_samples = [self._samples(other.path) for other in others if other.path]

        def load() -> tuple[Arrays, Arrays]:
            """The answers are loaded for each step, so that they are not held while the twin runs."""
            actual, expected = load_arrays(path), load_arrays(reference.path) if reference.path else {}
            return dequantised_outputs(
                self._model, actual, expected
            ) if standard.against else actual, expected

        def again(names: Iterable[str], arithmetic: Precision, draws: int) -> dict[str, OutputCheck]:
            precision = coarsest(standard.precision, arithmetic)
            study = question.study(precision, self._rounding(arithmetic), draws)
            return question.check_with_noise(names, *load(), others_samples, study)

        checks, unsettled = question.check_without_noise(*load(), others_samples)
        for draws in (1, DRAWS):
            if unsettled:
                checks |= again(unsettled, standard.arithmetic, draws)
                unsettled = [name for name in unsettled if not _is_clear(checks[name])]
        wrong = [
            name
            for name in unsettled
            if checks[name].verdict == "fail"
            and question.limits_are_measured(name)
            and not _is_gross(checks[name])
        ]
        for lower in LOWER:
            if wrong and coarsest(standard.precision, lower) != standard.precision:
                for name, check in again(wrong, lower, DRAWS).items():
                    if name in wrong and explains(check):
                        checks[name].explained_by = lower
                        wrong.remove(name)
        if standard.against or any(_limits_classes(each) for each in standard.tolerances.values()):
            question.add_agreement(checks, *load())
        return checks

    def _new_question(self, feed: Feed, reference: Reference) -> InputCheck:
        inputs = feed.path if self._studies_own else reference.inputs or feed.path
        return InputCheck(self._subject, inputs, reference, converted=len(self._models) > 1)


def _samples(path: str) -> Arrays:
    return {name: (a.shape, sample(a)) for name, a in load_arrays(path).items() if is_numeric(a)}


def _limits_classes(tolerance: Tolerance) -> bool:
    return tolerance.top1 is not None or tolerance.kl is not None


def _is_gross(check: OutputCheck) -> bool:
    """Tell whether an error is past any precision's limits, which spares measuring them."""
    return bool(check.signal and (check.rms_error or 0.0) > check.signal)


def _is_clear(check: OutputCheck) -> bool:
    return check.verdict == "pass" and (
        not check.noise or (check.rms_error or 0) <= _CLEAR_NOISES * check.noise
    )


def explains(check: OutputCheck) -> bool:
    """An error far under a precision's noise is not that precision's doing."""
    return check.verdict == "pass" and (check.rms_error or 0) >= _LEAST_EXPLAINED * (check.noise or 0)
