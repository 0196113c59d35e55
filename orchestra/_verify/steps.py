"""Judging the answers of a generation or a stream, step by step. Each array's first axis is the step."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._judge.checks import combine
from orchestra._protocol.answers import Tolerance
from orchestra._reference.noise import MOST_NOISES, Noise, layout, noise_at
from orchestra._result.outputs import OutputCheck
from orchestra._result.steps import StepErrors
from orchestra._verify.logits import kl_divergence, top1_matches
from orchestra._verify.outputs import ErrorScales, compare, element_limit
from orchestra.plugin import Precision

_BLOCK_ELEMENTS = 1000  # Steps with fewer are judged some at a time, since a few numbers show no spread.
_MOST_POINTS = 256


def judge_steps(
    actual: NDArray[Any],
    expected: NDArray[Any],
    tolerance: Tolerance,
    precision: Precision,
    scales: ErrorScales,
    *,
    logits: bool,
) -> OutputCheck:
    """Compare the elements of each step, as far as the first that is wrong."""
    if actual.shape != expected.shape:
        reason = f"at step 1, its shape is {list(actual.shape[1:])}, not {list(expected.shape[1:])}"
        return OutputCheck(verdict="fail", reason=reason, step=1)
    scales = replace(scales, logits=logits)
    noise, checks = scales.noise or Noise(), []
    for block in _blocks(expected):
        got, want = actual[block], expected[block]
        check = compare(got, want, tolerance, precision, scales=scales)
        if logits and tolerance == Tolerance() and check.verdict == "pass":
            check = _by_choices(check, got, want, noise)
        if check.verdict == "fail":
            step = block.start + _first_wrong(got, want, check, noise)
            return _failed_at(step, check, actual, expected, tolerance, precision, scales)
        checks.append(check)
    return combine(checks)


def at_first_wrong_step(up_to: Callable[[int], OutputCheck | None], steps: int) -> OutputCheck | None:
    """Judge all the steps, and name the first that fails. `up_to` judges so many from the start."""

    def fails(count: int) -> bool:
        check = up_to(count)
        return check is not None and check.verdict == "fail"

    if (whole := up_to(steps)) is None or whole.verdict != "fail":
        return whole
    step = bisect.bisect_left(range(1, steps), True, key=fails) + 1
    return _at_step(up_to(step) or whole, step, steps)


def _at_step(check: OutputCheck, step: int, steps: int) -> OutputCheck:
    return replace(check, step=step, reason=f"first at step {step:,} of {steps:,}, where {check.reason}")


def _blocks(expected: NDArray[Any]) -> Iterator[slice]:
    steps = len(expected)
    count = max(1, min(steps, expected.size // _BLOCK_ELEMENTS))
    return (slice(steps * index // count, steps * (index + 1) // count) for index in range(count))


@np.errstate(all="ignore")
def _first_wrong(got: NDArray[Any], want: NDArray[Any], check: OutputCheck, noise: Noise) -> int:
    if len(want) == 1:
        return 0
    wide = want.astype(np.float64)
    if check.atol is not None and check.noise is None:
        limit = check.atol + (check.rtol or 0.0) * np.abs(wide)
    else:
        limit = element_limit(np.nan_to_num(wide), noise, layout(want))
    off = ~((np.abs(got - wide) <= limit) | (got == want) | np.isnan(wide)).reshape(len(want), -1).all(axis=1)
    return int(np.argmax(off)) if off.any() else (check.worst_index or [0])[0]


def _failed_at(
    step: int,
    check: OutputCheck,
    actual: NDArray[Any],
    expected: NDArray[Any],
    tolerance: Tolerance,
    precision: Precision,
    scales: ErrorScales,
) -> OutputCheck:
    """Word the failure for that step alone, if it shows there."""
    alone = compare(actual[step, ...], expected[step, ...], tolerance, precision, scales=scales)
    return _at_step(alone if alone.verdict == "fail" else check, step + 1, len(expected))


def _by_choices(check: OutputCheck, got: NDArray[Any], want: NDArray[Any], noise: Noise) -> OutputCheck:
    """Most logits are of tokens that nobody would choose, so the likely ones get limits of their own."""
    if not (defined := ~np.isnan(want).any(axis=-1)).all():
        got, want = got[defined], want[defined]
    if not want.size:
        return check
    best = np.nan_to_num(want.max(axis=-1).astype(np.float64))
    reach = MOST_NOISES * float(noise_at(best, noise, layout(want)).max())
    # Two logits may each move, and errors of a deviation d give a divergence of at most d * d / 2.
    margin, most_kl = math.sqrt(2) * reach, reach**2 / 2 + float(np.finfo(np.float32).eps)
    unlimited = replace(check, atol=None, rms_limit=None)  # It met those, and the reason gives its own.
    if not top1_matches(got, want, margin).all():
        reason = f"it chooses a token that the reference scores more than {margin:.3g} under its best"
        return replace(unlimited, verdict="fail", reason=reason)
    if (kl := float(kl_divergence(got, want).max())) > most_kl:
        reason = f"its KL divergence is {kl:.3g}, and the model's noise explains {most_kl:.3g}"
        return replace(unlimited, verdict="fail", reason=reason)
    return check


@np.errstate(all="ignore")
def step_errors(actual: NDArray[Any], expected: NDArray[Any]) -> StepErrors:
    if actual.shape != expected.shape:
        return StepErrors()
    errors = np.array(
        [
            np.max(np.abs(np.subtract(got, want, dtype=np.float64)), where=got != want, initial=0.0)
            for got, want in zip(actual, expected, strict=True)
        ]
    )
    groups = np.array_split(np.arange(len(errors)), min(len(errors), _MOST_POINTS))
    worst = [float(errors[group].max()) for group in groups]
    return StepErrors(
        steps=[int(group[-1]) + 1 for group in groups],
        errors=[float(f"{error:.3g}") if math.isfinite(error) else None for error in worst],
    )


def judge_tokens(
    tokens: NDArray[Any], scores: NDArray[Any], checked: NDArray[Any], error: float
) -> OutputCheck:
    """Hold a generation's tokens and their scores to the logits of a checked one from the same prompt.

    Either may be off by `error`. Once a sequence takes another token, the rest of it cannot be compared.
    """
    following = np.ones(tokens.shape[1], bool)
    for step, logits in enumerate(checked):
        best = logits.max(axis=-1).astype(np.float64)
        allowed = 2 * np.maximum(error, element_limit(np.nan_to_num(best), Noise(), layout(best)))
        own = logits[np.arange(len(logits)), np.minimum(tokens[step], logits.shape[-1] - 1)]
        right = (np.abs(scores[step] - own) <= allowed) & (best - own <= 2 * allowed)
        if (wrong := np.flatnonzero(following & ~right & np.isfinite(best))).size:
            row = wrong[0]
            reason = (
                f"first at step {step + 1:,} of {len(checked):,}, where it chose the token "
                f"{tokens[step, row]} with a score of {scores[step, row]:.5g}, and the checked generation "
                f"{logits[row].argmax()} with {best[row]:.5g}"
            )
            return OutputCheck(verdict="fail", reason=reason)
        following &= tokens[step] == logits.argmax(axis=-1)
    return OutputCheck(verdict="pass")
