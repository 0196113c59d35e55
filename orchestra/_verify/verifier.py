"""The one path to a verdict on outputs: of a request, a trace, an ONNX test or a piece of a model."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._judge.checks import coarsest
from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._reference.estimates import DRAWS, Arrays, NoiseEstimate, is_numeric
from orchestra._reference.noise import Noise, is_whole, layout
from orchestra._result.outputs import OutputCheck
from orchestra._verify import classes
from orchestra._verify.choices import Slack, compare_choices, compare_steps, in_score_order
from orchestra._verify.expected import Expected, Tensors
from orchestra._verify.meanings import Choice, Meaning, Stepped, Unsorted
from orchestra._verify.outputs import ErrorScales, compare, element_limit
from orchestra._verify.proof import is_adrift, proved_right, same_answers
from orchestra._verify.random_outputs import compare_random
from orchestra._verify.selections import judge_selection
from orchestra._verify.steps import at_first_wrong_step, judge_steps
from orchestra._verify.ties import follow_ties
from orchestra._verify.tolerances import given_limits
from orchestra.plugin import Precision

Checks = dict[str, OutputCheck]

_LOWER: tuple[Precision, ...] = ("fp16", "bf16")
_CLEAR_NOISES = 2.0  # One draw may overstate the noise, but hardly by the rest of the limit.
_LEAST_EXPLAINED = 0.05
_OTHER_REFERENCE = (
    "Name a session that can run it in verify.against, or a compiled model's original: --against MODEL"
)
_NO_RANDOMNESS = "If an input sets the noise, turn it off for the check: verify.inputs.NAME.value = 0"


class Verifier:
    """Verify answers to one set of inputs, within the limits of `settings`.

    It keeps nothing that is costly to find out; `expected` does. `others` are samples of the reference's
    answers to other inputs, each with its shape, and give the signal.
    """

    def __init__(self, settings: VerifySettings, expected: Expected, others: Sequence[Arrays] = ()) -> None:
        self._settings = settings
        self._expected = expected
        self._reference = expected.reference
        self._others = others
        self._tolerances = settings.tolerances

    def verify(self, answer: Tensors) -> Checks:
        """Take each step only for the outputs that the one before left unsettled."""
        checks = self.check_without_noise(answer)
        proved = self._proved(answer, checks)
        unsettled = [
            name
            for name, check in checks.items()
            if self._twin_could_change(name, check)
            and (name not in proved or is_adrift(self._settings, check))
        ]
        for draws in self._expected.draws:
            if unsettled:
                checks |= self.check_with_noise(answer, unsettled, self._settings.arithmetic, draws)
                unsettled = [name for name in unsettled if not _is_clear(checks[name])]
        checks |= {
            name: check
            for name, check in proved.items()
            if name not in unsettled or checks[name].verdict != "fail"
        }
        self._explain_by_lower_precision(answer, {name: checks[name] for name in unsettled})
        limited = any(map(classes.limits_classes, self._tolerances.values()))
        if limited or self._settings.against or self._expected.logits:
            actual, wanted = self._expected.load(answer)
            for name, check in checks.items():
                check.min_top1, check.max_kl = self._tolerances[name].top1, self._tolerances[name].kl
                if self._has_one_answer(name, wanted):
                    scored = name in self._settings.scored
                    classes.add_agreement(check, name, actual[name], wanted[name], self._expected, scored)
        return checks

    def check_without_noise(self, answer: Tensors) -> Checks:
        """Judge every output by the limits that were given, or by the least noise that any model has."""
        actual, wanted = self._expected.load(answer)
        self._tolerances = classes.spare_other_outputs(self._settings, wanted, self._expected)
        checks = {}
        for name, got in actual.items():
            if name not in self._tolerances:
                continue
            if not self._has_one_answer(name, wanted):
                checks[name] = self._without_one_answer(name, got)
                continue
            want, against = wanted[name], self._settings.against
            # Finding a mask takes the graph, which most answers are right without.
            checks[name] = self._compare(name, got, want, Noise(), masked=against)
            if checks[name].verdict != "pass" and not against and self._shown(name, want) is not None:
                checks[name] = self._compare(name, got, want, Noise())
        return checks

    def check_with_noise(
        self, answer: Tensors, names: Iterable[str], arithmetic: Precision, draws: int = DRAWS
    ) -> Checks:
        """Judge these outputs, and any that belong with them, by what they mean and by the model's noise."""
        estimate = self._expected.noise(coarsest(self._settings.precision, arithmetic), arithmetic, draws)
        inner = self._expected.inner()
        actual, wanted = self._expected.load(answer)  # Only now, so that they are not held as the twin runs.
        judged = [name for name in actual if name in self._tolerances and self._has_one_answer(name, wanted)]
        names, meanings, checks = set(names), self._expected.meanings, Checks()
        for selection in meanings.selections:
            if names.intersection(selection.outputs) and selection.selected in inner:
                pairs = {name: (actual[name], wanted[name]) for name in selection.outputs if name in judged}
                checks |= judge_selection(
                    pairs,
                    inner[selection.selected].shape[selection.axis],
                    {name: self._given(name, wanted[name]) for name in pairs if is_numeric(wanted[name])},
                    estimate,
                    functools.partial(self._expected.twin_outputs, selection.outputs),
                )
        # Values that look right are wrong if the places beside them have moved.
        for name, meaning in meanings.of.items():
            if isinstance(meaning, Unsorted) and meaning.places in names:
                names.add(name)
        for name in judged:
            if name in names and name not in checks:
                check = self._by_meaning(name, actual, wanted, inner, estimate)
                check = check or self._by_noise(name, actual[name], wanted[name], estimate)
                undecided = check.verdict == "inconclusive" and check.noise is None  # A shape, or integers.
                if (check.verdict == "fail" or undecided) and self._limits_are_measured(name):
                    ties = self._expected.other_ties(name, arithmetic)
                    judge = functools.partial(self._compare, name, actual[name], noise=estimate.noise(name))
                    check = follow_ties(check, actual[name], wanted[name], ties, judge)
                checks[name] = check
        return checks

    def _proved(self, answer: Tensors, checks: Checks) -> Checks:
        """Pass the outputs that differ from the reference, if a run with right layers gave them."""
        differing = [
            n for n, check in checks.items() if check.verdict == "fail" and self._limits_are_measured(n)
        ]
        if not (differing and self._reference.proved) or self._settings.against:
            return {}
        same = same_answers(self._settings, answer, self._reference.proved)
        stable = [name for name in differing if name in same and name not in self._reference.unstable]
        return {name: proved_right(checks[name], same[name]) for name in stable}

    def _has_one_answer(self, name: str, wanted: Arrays) -> bool:
        return name in wanted and name not in self._reference.unstable

    def _without_one_answer(self, name: str, got: Any) -> OutputCheck:
        reason = self._reference.reason or "the reference has no output of that name"
        if name not in self._reference.unstable:
            remedy = "" if self._reference.rejected else _OTHER_REFERENCE
            return OutputCheck(verdict="inconclusive", reason=reason, remedy=remedy)
        spread = self._reference.spreads.get(name)
        check = compare_random(got, spread) if spread else None
        # Limits, a recording and another session ask for a closeness that no range can show.
        range_is_enough = self._limits_are_measured(name) and not self._settings.against
        if check and (check.verdict == "fail" or range_is_enough):
            return check
        return OutputCheck(verdict="inconclusive", reason=reason, remedy=_NO_RANDOMNESS)

    def _limits_are_measured(self, name: str) -> bool:
        return self._tolerances[name] == Tolerance() and name not in self._reference.recorded

    def _twin_could_change(self, name: str, check: OutputCheck) -> bool:
        if check.verdict == "pass" or name in self._reference.unstable or not self._expected.has_values:
            return False
        meanings = self._expected.meanings
        has_meaning = name in meanings.of or any(name in each.outputs for each in meanings.selections)
        return has_meaning or self._limits_are_measured(name)

    def _explain_by_lower_precision(self, answer: Tensors, checks: Checks) -> None:
        draws = self._expected.draws[-1]
        wrong = [
            name
            for name, check in checks.items()
            if check.verdict == "fail" and self._limits_are_measured(name) and not _is_gross(check)
        ]
        for lower in _LOWER:
            if finer := [name for name in wrong if coarsest(own := self._precision(name), lower) != own]:
                for name, check in self.check_with_noise(answer, finer, lower, draws).items():
                    if name in finer and _explains(check):
                        checks[name].explained_by = lower
                        wrong.remove(name)

    def _precision(self, name: str) -> Precision:
        return self._expected.precision(name, self._settings.precision, self._settings.arithmetic)

    def _shown(self, name: str, want: Any) -> NDArray[np.bool_] | None:
        if is_numeric(want) and want.shape:
            return self._expected.shown(name, want.shape)
        return None

    def _compare(
        self, name: str, got: Any, want: Any, noise: Noise, *, masked: bool = True, reordered: bool = False
    ) -> OutputCheck:
        """Compare element by element. Once they are `reordered`, no mask and no other answer fits them."""
        tolerance, precision = self._tolerances[name], self._settings.precision
        if (
            tolerance != Tolerance()
        ):  # Finding an output's own takes the graph, and only a given limit needs it.
            precision = self._precision(name)
        scales = ErrorScales(noise=noise, converted=self._expected.converted)
        if self._expected.stepped and not reordered:
            return judge_steps(got, want, tolerance, precision, scales, logits=self._expected.logits)
        if is_numeric(want) and not reordered:
            others = [each[name][1] for each in self._others if name in each and each[name][0] == want.shape]
            scales = replace(scales, others=others, shown=self._shown(name, want) if masked else None)
        recorded = name in self._reference.recorded
        check = compare(got, want, tolerance, precision, recorded=recorded, scales=scales)
        if scales.shown is not None:
            check.judged_as = "unmasked positions"
        return check

    def _by_noise(self, name: str, got: Any, want: Any, estimate: NoiseEstimate) -> OutputCheck:
        noise = estimate.noise(name)
        check = self._compare(name, got, want, noise)
        if check.verdict == "pass" and estimate.failure and check.noise:
            check.reason = f"its noise is assumed, since the model has no twin: {estimate.failure}"
        if check.verdict != "fail" or not self._limits_are_measured(name):
            return check
        if not (is_numeric(got) and is_numeric(want)):
            return check
        if name in self._expected.meanings.unordered and got.shape == want.shape:
            alike = self._compare(name, np.sort(got, None), np.sort(want, None), noise, reordered=True)
            if alike.verdict == "pass":
                reason = (
                    "it has the right values in another order, which an unsorted TopK behind it may explain"
                )
                return replace(check, verdict="inconclusive", reason=reason)
        return estimate.in_doubt(name, check, got, want)

    def _by_meaning(
        self, name: str, actual: Arrays, wanted: Arrays, inner: Arrays, estimate: NoiseEstimate
    ) -> OutputCheck | None:
        """Judge an output by the scores behind it, or give None if it has none that can be used."""
        meaning, got, want = self._expected.meanings.of.get(name), actual[name], wanted[name]
        if meaning is None or not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)):
            return None
        scores: Any = inner.get(meaning.scores)
        if got.shape != want.shape or not want.size or not is_numeric(scores) or np.isnan(scores).any():
            return None
        if not self._expected.stepped:
            return self._by_scores(name, meaning, actual, wanted, scores, estimate)

        def up_to(steps: int) -> OutputCheck | None:
            own, other = ({key: each[key][:steps] for key in each} for each in (actual, wanted))
            return self._by_scores(name, meaning, own, other, scores[:steps], estimate)

        return at_first_wrong_step(up_to, len(want))

    def _by_scores(
        self,
        name: str,
        meaning: Meaning,
        actual: Arrays,
        wanted: Arrays,
        scores: NDArray[Any],
        estimate: NoiseEstimate,
    ) -> OutputCheck | None:
        got, want, noise = actual[name], wanted[name], estimate.noise(meaning.scores)
        if isinstance(meaning, Unsorted):
            if meaning.count and want.size * scores.shape[meaning.axis] != scores.size * meaning.count:
                return None
            got, want = (
                in_score_order(each[name], each.get(meaning.places or ""), scores, meaning.axis)
                for each in (actual, wanted)
            )
            if meaning.count:
                noise = estimate.noise(name)
            check = self._compare(name, got, want, noise, reordered=True)
            # Integers that are made of the places change at a near-tie, which only the twin can show.
            if check.verdict == "fail" and meaning.count and is_whole(want.dtype):
                return None
            return replace(check, judged_as="a set of values")
        slack, shown = self._slack(name, scores, noise), self._expected.shown(name, want.shape)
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
        return given_limits(want, self._tolerances[name], self._settings.precision, recorded)

    def _slack(self, name: str, scores: NDArray[Any], noise: Noise) -> Slack:
        if (given := self._given(name, scores)) and given.atol is not None:
            atol, rtol = given.atol, given.rtol or 0.0
            return lambda own: atol + rtol * np.abs(own)
        lying = layout(scores)
        return lambda own: element_limit(own, noise, lying)


def failures(checks: Checks) -> dict[str, str]:
    """Give what is wrong with each output that failed."""
    return {name: check.reason for name, check in checks.items() if check.verdict == "fail"}


def _is_gross(check: OutputCheck) -> bool:
    """Tell whether an error is past any precision's limits, which spares measuring them."""
    return bool(check.signal and (check.rms_error or 0.0) > check.signal)


def _is_clear(check: OutputCheck) -> bool:
    """Tell whether more draws of the noise could not change the verdict."""
    if check.verdict == "fail" or (check.verdict == "inconclusive" and not check.noise):
        return False
    return not check.noise or (check.rms_error or 0) <= _CLEAR_NOISES * check.noise


def _explains(check: OutputCheck) -> bool:
    """An error far under a precision's noise is not that precision's doing."""
    return check.verdict == "pass" and (check.rms_error or 0) >= _LEAST_EXPLAINED * (check.noise or 0)
