"""What is expected of a generation or a stream, whose steps' answers are stacked in a trace."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestra._graph.model import Model
from orchestra._programs import reference
from orchestra._protocol import tensors
from orchestra._protocol.answers import Tolerance
from orchestra._protocol.programs import TOKENS
from orchestra._protocol.traces import Judged, JudgeTrace
from orchestra._reference.estimates import Arrays, NoiseEstimate, NoTwinError, estimate_noise, load_arrays
from orchestra._reference.reach import Reach, find_reach
from orchestra._reference.rounding import EXACT, Rounding, is_finer, rounding
from orchestra._reference.twin import Twin, twin_settings
from orchestra._result.steps import StepErrors
from orchestra._runtime.values import error_text
from orchestra._verify.expected import Expected, Tensors
from orchestra._verify.meanings import Meanings, StepMeanings
from orchestra._verify.steps import step_errors
from orchestra._verify.verifier import Checks, Verifier, failures
from orchestra.plugin import Precision

Estimates = dict[Precision, NoiseEstimate]
"""For one feed, by the provider's arithmetic."""

_DRAWS = 2
_MOST_STATES_SHOWN = 4


def verify_trace(
    asked: JudgeTrace, read: Callable[[str], Model], estimates: Estimates, on_progress: Callable[[], object]
) -> Judged:
    """`estimates` are kept from call to call. No session is: it would be held while others are timed."""
    expected, program = ExpectedTrace(asked, read, estimates, on_progress), asked.own.program
    limits = {name: each for name, each in asked.settings.tolerances.items() if name in program.answers}
    verifier = Verifier(replace(asked.settings, tolerances=limits), expected)
    checks = verifier.verify(asked.path)
    if _passes_without_state(asked, expected, verifier, checks):
        what = "cache" if expected.logits else "state"
        reason = f"on these inputs, a provider that lost its {what} at every step would pass too"
        remedy = 'Give a prompt of your own: generate.prompt = "TEXT"' if expected.logits else ""
        for check in checks.values():
            check.verdict, check.reason, check.remedy = "inconclusive", reason, remedy
    actual, wanted = expected.load(asked.path)
    errors: dict[str, StepErrors] = {}
    for name, check in checks.items():
        if name in wanted and name not in asked.reference.unstable:
            errors[name] = replace(step_errors(actual[name], wanted[name]), first_wrong_step=check.step)
    states = [source.name for source in program.states.values()]
    unjudged = [name for name in states if name in actual and name in wanted and name not in errors]
    for name in unjudged[:_MOST_STATES_SHOWN]:
        errors[name] = replace(step_errors(actual[name], wanted[name]), judged=False)
    same = TOKENS in wanted and np.array_equal(actual.get(TOKENS, ()), wanted[TOKENS])
    return Judged(checks=checks, errors=errors, same_tokens=same)


def _passes_without_state(
    asked: JudgeTrace, expected: ExpectedTrace, verifier: Verifier, checks: Checks
) -> bool:
    """Tell whether a provider that loses its state would pass too. Given limits are not questioned."""
    settings = asked.settings
    names = [name for name in checks if name not in asked.reference.unstable]
    if not names or asked.own.program.steps == 1 or any(each.verdict != "pass" for each in checks.values()):
        return False
    if any(settings.tolerances[name] != Tolerance() for name in names):
        return False
    if (forgetful := expected.forgetful_trace()) is None:
        return False
    # Answers that needed no more than the least noise were held to that, and so are these.
    if settings.arithmetic in expected.estimates:
        found = verifier.check_with_noise(forgetful, names, settings.arithmetic, _DRAWS)
    else:
        found = verifier.check_without_noise(forgetful)
    return failures(found).keys().isdisjoint(names)


class ExpectedTrace(Expected):
    draws = (_DRAWS,)
    stepped = True

    def __init__(
        self,
        asked: JudgeTrace,
        read: Callable[[str], Model],
        estimates: Estimates,
        on_progress: Callable[[], object],
    ) -> None:
        super().__init__(asked.reference)
        self._asked, self._read, self._on_progress = asked, read, on_progress
        self._program = asked.own.program
        own, other = asked.own, asked.other or asked.own
        self._models = read(own.models[""]), read(other.models[""])
        # The twin is of the finer model, and rounds as much as the coarser one does.
        self._twin_of = own if is_finer(*self._models) else other
        self.estimates = estimates
        self.logits = self._program.kind == "generate"
        self.converted = self._models[0].precision != self._models[1].precision

    def load(self, answer: Tensors) -> tuple[Arrays, Arrays]:
        """A generation may be given by its first steps alone."""
        actual, wanted = self._comparable(load_arrays(answer)), self._wanted
        if TOKENS in actual:
            wanted = {name: value[: len(actual[TOKENS])] for name, value in wanted.items()}
        return actual, wanted

    @functools.cached_property
    def meanings(self) -> Meanings:
        return Meanings(None) if self.logits else StepMeanings(self._read(self._twin_of.models[""]))

    def noise(self, precision: Precision, arithmetic: Precision, draws: int) -> NoiseEstimate:
        if arithmetic not in self.estimates:
            bits = rounding(arithmetic, *self._models, function_bits=self._asked.settings.function_bits)
            # The draws are held to the exact twin and not the reference, so that a broken one widens nothing.
            self.estimates[arithmetic] = estimate_noise(
                self._run_twin, precision, bits, draws, exact=lambda: self._exact
            )
        return self.estimates[arithmetic]

    def inner(self) -> Arrays:
        try:
            return {name: self._exact[name] for name in self.meanings.inner_tensors}
        except NoTwinError:
            return {}

    def forgetful_trace(self) -> str | None:
        """Give the file of the answers of a provider that loses its state, if they can be computed."""
        feed = self._asked.feed.path
        if not Path(path := f"{feed}.forgetful").exists():
            self._on_progress()
            try:
                sessions = reference.reference_sessions(self._asked.own, self._read)
                forced = self._wanted.get(TOKENS)
                traced = reference.forgetful_trace(self._program, sessions, tensors.load(feed), forced)
            except Exception:  # With `against`, the CPU provider need not be able to run the model.
                return None
            tensors.save(path, traced)
        return path

    @functools.cached_property
    def _wanted(self) -> Arrays:
        return self._comparable(load_arrays(self._values)) if self.has_values else {}

    def _comparable(self, trace: Arrays) -> Arrays:
        """Two exports need not name their logits alike, and a conversion may shift a whole step's."""
        other, name = self._asked.other, self._program.answers[0]
        if not (other and self.logits):
            return trace
        logits = trace[name if name in trace else other.program.answers[0]]
        if self.converted and self._asked.settings.tolerances[name] == Tolerance():
            logits = logits - np.median(logits, axis=-1, keepdims=True)  # That changes no probability.
        return trace | {name: logits}

    @functools.cached_property
    def _exact(self) -> Arrays:
        return self._run_twin(EXACT, 0)

    @functools.cached_property
    def _twins(self) -> reference.ReferenceSessions:
        custom_ops, inner = self._twin_of.custom_ops, self.meanings.inner_tensors
        own, other = self._asked.own, self._asked.other or self._asked.own
        converted, twins = (other if self._twin_of is own else own).models, {}
        for part, path in self._twin_of.models.items():
            model = self._read(path)
            # A part with no counterpart may be anywhere in the conversion, so all of it is rounded.
            reach = find_reach(model, self._read(converted[part])) if part in converted else Reach()
            twins[part] = Twin(model, custom_ops, inner, reach, self._asked.settings.approximations).session
        return twins

    def _run_twin(self, bits: Rounding, draw: int) -> Arrays:
        self._on_progress()
        program = replace(self._twin_of.program, steps=self._program.steps)
        program = program.reading(self.meanings.inner_tensors)
        feed, forced = tensors.load(self._asked.feed.path), self._wanted.get(TOKENS)
        try:
            traced = reference.twin_trace(program, self._twins, twin_settings(bits, draw), feed, forced)
        except Exception as error:  # The runtime's exceptions share no narrower base.
            raise NoTwinError(error_text(error)) from None
        return self._comparable(traced)
