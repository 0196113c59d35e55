"""Judging one trace by the model's own noise, which is measured only when the answer needs it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from orchestra._graph.model import Model
from orchestra._judge.checks import coarsest
from orchestra._programs import reference
from orchestra._protocol import tensors
from orchestra._protocol.answers import Tolerance
from orchestra._protocol.programs import TOKENS
from orchestra._protocol.traces import Judged, JudgeTrace
from orchestra._reference.noise import Noise, assumed_noise, measure_noise
from orchestra._reference.rounding import EXACT, Rounding, rounding
from orchestra._reference.twin import Twin, twin_settings
from orchestra._result.outputs import OutputCheck
from orchestra._result.steps import StepErrors
from orchestra._verify.outputs import ErrorScales
from orchestra._verify.steps import judge_steps, step_errors, with_agreement
from orchestra._verify.verifier import LOWER, explains
from orchestra.plugin import Precision

Trace = dict[str, Any]
Noises = dict[Precision, dict[str, Noise]]
"""For one feed, by the provider's arithmetic and then by output."""

_DRAWS = 2
_MOST_STATES_SHOWN = 4


class TraceCheck:
    def __init__(
        self,
        asked: JudgeTrace,
        read: Callable[[str], Model],
        noises: Noises,
        on_progress: Callable[[], object],
    ) -> None:
        self._asked, self._read, self._noises, self._on_progress = asked, read, noises, on_progress
        self._standard, self._program = asked.standard, asked.own.program
        self._generates = self._program.kind == "generate"
        self._models = [read(each.models[""]) for each in (asked.own, asked.other) if each]
        self._converted = len({model.precision for model in self._models}) > 1
        self._expected = self._comparable(tensors.load(asked.reference.path)) if asked.reference.path else {}
        self._forced = self._expected.get(TOKENS)
        # The twin is of the finer model, and rounds as much as the coarser one does.
        finer_is_own = self._models[-1].precision == "quantised" and self._models[0].precision != "quantised"
        self._studied = asked.own if finer_is_own else asked.other or asked.own

    def _comparable(self, trace: Trace) -> Trace:
        """Two exports need not name their logits alike, and a conversion may shift a whole step's."""
        other, name = self._asked.other, self._program.answers[0]
        if not (other and self._generates):
            return trace
        logits = trace[name if name in trace else other.program.answers[0]]
        if self._converted and self._standard.tolerances[name] == Tolerance():
            logits = logits - np.median(logits, axis=-1, keepdims=True)  # That changes no probability.
        return trace | {name: logits}

    def judge(self) -> Judged:
        actual = self._comparable(tensors.load(self._asked.path))
        expected, tolerances, source = self._expected, self._standard.tolerances, self._asked.reference
        checks: dict[str, OutputCheck] = {}
        errors: dict[str, StepErrors] = {}
        for name in filter(tolerances.__contains__, self._program.answers):
            if name not in expected or name in source.unstable:
                reason = source.reason or "the reference has no output of that name"
                checks[name] = OutputCheck(verdict="inconclusive", reason=reason)
                continue
            checks[name], step = self._judge(name, actual[name])
            errors[name] = replace(step_errors(actual[name], expected[name]), first_wrong_step=step)
            if self._generates or (tolerances[name].top1, tolerances[name].kl) != (None, None):
                checks[name] = with_agreement(checks[name], actual[name], expected[name], tolerances[name])
        states = [source.name for source in self._program.states.values()]
        for name in [n for n in states if n in actual and n in expected and n not in errors][
            :_MOST_STATES_SHOWN
        ]:
            errors[name] = replace(step_errors(actual[name], expected[name]), judged=False)
        if all(check.verdict == "pass" for check in checks.values()) and self._is_blind(list(checks)):
            what = "cache" if self._generates else "state"
            reason = f"on these inputs, a provider that lost its {what} at every step would pass too"
            checks = {
                name: replace(each, verdict="inconclusive", reason=reason) for name, each in checks.items()
            }
        same = self._forced is not None and np.array_equal(actual.get(TOKENS, ()), self._forced)
        return Judged(checks=checks, errors=errors, same_tokens=same)

    def _by(self, name: str, got: Any, want: Any, noise: Noise) -> tuple[OutputCheck, int | None]:
        scales = ErrorScales(noise=noise, converted=self._converted)
        tolerance, precision = self._standard.tolerances[name], self._standard.precision
        return judge_steps(got, want, tolerance, precision, scales, logits=self._generates)

    def _judge(self, name: str, got: Any) -> tuple[OutputCheck, int | None]:
        standard, want = self._standard, self._expected[name]
        check, step = self._by(name, got, want, Noise())
        if check.verdict == "pass" or standard.tolerances[name] != Tolerance() or got.shape != want.shape:
            return check, step
        check, step = self._by(name, got, want, self._noise(standard.arithmetic)[name])
        for lower in LOWER:
            is_lower = coarsest(standard.precision, lower) != standard.precision
            if step and is_lower and explains(self._by(name, got, want, self._noise(lower)[name])[0]):
                return replace(check, explained_by=lower), step
        return check, step

    def _noise(self, arithmetic: Precision) -> dict[str, Noise]:
        if arithmetic not in self._noises:
            precision = coarsest(self._standard.precision, arithmetic)
            self._noises[arithmetic] = dict.fromkeys(self._program.answers, assumed_noise(precision))
            with contextlib.suppress(Exception):  # A model that has no twin is allowed the usual noise.
                bits = rounding(arithmetic, *self._models, function_bits=self._standard.function_bits)
                draws = [self._twin(bits, draw) for draw in range(_DRAWS)]
                self._noises[arithmetic] = {
                    name: measure_noise(
                        self._exact[name][: len(draws[0][name])], [d[name] for d in draws], precision
                    )
                    for name in self._program.answers
                }
        return self._noises[arithmetic]

    @cached_property
    def _exact(self) -> Trace:
        """The draws are held to this, and not to the reference, so that a broken twin widens no limit."""
        return self._twin(EXACT, 0)

    @cached_property
    def _twins(self) -> reference.Sessions:
        studied = self._studied
        return {
            part: Twin(self._read(path), studied.custom_ops).session for part, path in studied.models.items()
        }

    def _twin(self, bits: Rounding, draw: int) -> Trace:
        self._on_progress()
        program, feed = (
            replace(self._studied.program, steps=self._program.steps),
            tensors.load(self._asked.feed.path),
        )
        return self._comparable(
            reference.twin_trace(program, self._twins, twin_settings(bits, draw), feed, self._forced)
        )

    def _is_blind(self, names: list[str]) -> bool:
        """Tell whether a provider that loses its state would pass. Given limits are not questioned."""
        if self._program.steps == 1 or any(self._standard.tolerances[name] != Tolerance() for name in names):
            return False
        if not Path(path := f"{self._asked.feed.path}.forgetful").exists():
            self._on_progress()
            try:
                sessions, feed = (
                    reference.reference_sessions(self._asked.own, self._read),
                    self._asked.feed.path,
                )
                traced = reference.forgetful_trace(self._program, sessions, tensors.load(feed), self._forced)
            except Exception:  # With `against`, the CPU provider need not be able to run the model.
                return False
            tensors.save(path, traced)
        forgetful = self._comparable(tensors.load(path))
        # Answers that needed no more than the least noise were held to that, and so are these.
        noises = self._noises.get(self._standard.arithmetic, {})
        return not any(
            self._by(name, got, self._expected[name][: len(got)], noises.get(name, Noise()))[1]
            for name, got in forgetful.items()
            if name in names
        )
