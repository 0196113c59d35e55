"""Comparing one output with its reference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._judge.checks import combine
from orchestra._protocol.answers import Tolerance
from orchestra._reference.noise import (
    MOST_NOISES,
    Layout,
    Noise,
    assumed_noise,
    is_whole,
    layout,
    noise_at,
    sample,
    wide,
)
from orchestra._result.outputs import OutputCheck
from orchestra._verify.distance import Distance, distance
from orchestra._verify.tolerances import given_limits
from orchestra.plugin import Precision

_MOST_TAILS = 3.0  # How much further than the twin's worst element one of the answer's may stand out.
_MOST_SIGNAL = 0.5  # Right answers stay under 0.3 of the signal, and another input's is at 1.4.
# An error past that share of the signal is wrong from here on, and undecided below. Right answers from
# quantised models, the only ones that come near that share, stay under 2.
_NOISES_PAST_SIGNAL = 3.0
# A conversion's twin rounds at least as much as the conversion should, so its noise leaves less room.
_DOUBTFUL_SIGNAL, _DOUBTFUL_NOISES = 0.25, 2.0
_OWN_LIMITS = 'Say what is close enough on real inputs: data = "FOLDER", with verify.top1, kl or cosine'
_MOST_UNDEFINED = 0.1  # A few padded slots may be NaN. More mean that the model or its inputs are broken.
_MOST_GAIN = 0.1
_GAIN_ELEMENTS = 16
_LEAST_FILL = 9000
_MEAN_TO_RMS = math.sqrt(math.pi / 2)


@dataclass(frozen=True, kw_only=True)
class ErrorScales:
    """What is known of the model, beyond its answer to one input."""

    noise: Noise | None = None
    """None assumes what is typical of the precision."""
    others: Sequence[NDArray[Any]] = ()
    """The reference's answers to other inputs of the same shape, or their samples. They give the signal."""
    shown: NDArray[np.bool_] | None = None
    """True at the elements that count, in the output's shape."""
    converted: bool = False
    """Whether the answer comes from a conversion of the reference's model, which noise does not excuse."""
    logits: bool = False
    """Whether they are a generation's. A shift of all of them changes their norm, and no probability."""


def compare(
    actual: Any,
    expected: Any,
    tolerance: Tolerance,
    precision: Precision,
    *,
    recorded: bool = False,
    scales: ErrorScales = ErrorScales(),
) -> OutputCheck:
    """Judge by the limits that the user set, or those for recorded outputs, or else by noise and signal."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if actual.keys() != expected.keys():
            return _differs(f"its keys are {list(actual)[:8]}, not {list(expected)[:8]}")
        actual, expected = np.array([actual[key] for key in expected]), np.array(list(expected.values()))
    if type(actual) is not type(expected):
        return _differs(f"it is {_kind(actual)}, not {_kind(expected)}")
    if expected is None:
        return OutputCheck(verdict="pass")
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return _differs(f"it has {len(actual)} items, not {len(expected)}")
        pairs = zip(actual, expected, strict=True)
        return combine(
            compare(a, e, tolerance, precision, recorded=recorded, scales=ErrorScales(noise=scales.noise))
            for a, e in pairs
        )
    if actual.shape != expected.shape:
        return _differs(f"its shape is {list(actual.shape)}, not {list(expected.shape)}")
    if expected.dtype.kind in "OU" or actual.dtype.kind in "OU":
        return _compare_text(actual, expected)
    if scales.shown is not None and not is_whole(actual.dtype):
        # Pooling multiplies by the mask, which clears any number in the padding, but no NaN.
        spoils = ~np.isfinite(actual) & (np.abs(expected) < _LEAST_FILL)
        scales = replace(scales, shown=scales.shown | spoils) if spoils.any() else scales
    if limits := given_limits(expected, tolerance, precision, recorded):
        return _by_limits(actual, expected, limits, recorded, scales.shown)
    return _by_noise(actual, expected, scales.noise or assumed_noise(precision), scales)


def _differs(reason: str) -> OutputCheck:
    return OutputCheck(verdict="fail", reason=reason)


def _kind(value: Any) -> str:
    return {type(None): "empty", list: "a sequence", dict: "a map"}.get(type(value), "a tensor")


def _index(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(position) for position in np.unravel_index(flat, shape)]


def _compare_text(actual: NDArray[Any], expected: NDArray[Any]) -> OutputCheck:
    wrong = np.flatnonzero(actual.astype(object) != expected.astype(object))
    if not wrong.size:
        return OutputCheck(verdict="pass")
    index = _index(wrong[0], expected.shape)
    return OutputCheck(
        verdict="fail",
        worst_index=index,
        reason=f"{wrong.size} of {expected.size} strings differ; at {index} it is "
        f"{str(actual.flat[wrong[0]])!r}, not {str(expected.flat[wrong[0]])!r}",
    )


def _figures(found: Distance, expected: NDArray[Any]) -> OutputCheck:
    check = OutputCheck(verdict="pass", max_abs_error=found.largest if math.isfinite(found.largest) else None)
    if found.shown:
        check.max_rel_error, check.cosine = found.largest_relative, found.cosine
        check.worst_index = _index(found.largest_at, expected.shape)
        check.rms_error = found.rms(found.errors)
    return check


def _beside_nan(check: OutputCheck, found: Distance) -> OutputCheck:
    """Qualify a check that could look only at the elements for which the reference has a number."""
    if not found.undefined or check.verdict == "fail":
        return check
    where = f"in {found.undefined:,} of {found.shown:,} elements"
    if found.undefined > _MOST_UNDEFINED * found.shown:
        reason = f"the reference is NaN {where}, so these inputs prove too little"
        return OutputCheck(verdict="inconclusive", reason=reason)
    return replace(check, caveat=f"is NaN {where} on the reference, so only the others were checked")


def _fail_at_worst(
    check: OutputCheck, size: str, found: Distance, actual: NDArray[Any], expected: NDArray[Any]
) -> OutputCheck:
    """Give a failure whose reason leads with the error's `size`."""
    index = _index(found.worst_at, expected.shape)
    got, want = (wide(each.reshape(-1)[found.worst_at :][:1])[0] for each in (actual, expected))
    parts = [
        size if math.isfinite(found.largest) else "its error is unbounded",
        f"{found.off} of {found.shown} elements are off" if found.off else "",
        f"the worst, at {index}, is {_exactly(got, want)}, not {_exactly(want, got)}",
    ]
    reason = "; ".join(filter(None, parts))
    if np.isnan(got):
        reason += " (an element that the provider never wrote also reads as NaN)"
    return replace(check, verdict="fail", reason=reason, worst_index=index)


def _exactly(number: Any, other: Any) -> str:
    """Give a whole number in full, and any other with the digits that tell it from `other`."""
    if np.isrealobj(number) and float(number).is_integer() and abs(number) < 2**53:
        return f"{number:.0f}"
    return next(
        (f"{number:.{n}g}" for n in (7, 9) if f"{number:.{n}g}" != f"{other:.{n}g}"), f"{number:.17g}"
    )


def _by_limits(
    actual: NDArray[Any],
    expected: NDArray[Any],
    limits: Tolerance,
    recorded: bool,
    shown: NDArray[np.bool_] | None,
) -> OutputCheck:
    """An element matches when `|actual - expected| <= atol + rtol * |expected|`."""
    rtol, atol = limits.rtol or 0.0, math.inf if limits.atol is None else limits.atol
    found = distance(
        actual, expected, lambda want: atol + rtol * np.abs(want), 1.0, shown=shown, nan_must_match=recorded
    )
    check = replace(_figures(found, expected), rtol=limits.rtol, atol=limits.atol, min_cosine=limits.cosine)
    if found.off:
        size = f"it is off by up to {found.largest:.3g}"
        if math.isfinite(found.worst_score):
            size += f", {_times(found.worst_score)} the limit"
        return _fail_at_worst(check, size, found, actual, expected)
    if limits.cosine is not None and check.cosine is not None and check.cosine < limits.cosine:
        check.verdict = "fail"
        check.reason = f"its cosine with the reference is {check.cosine:.5f}, under {limits.cosine}"
    return check if recorded else _beside_nan(check, found)


def element_limit(want: NDArray[Any], noise: Noise, lying: Layout) -> NDArray[Any]:
    """Give how far each of these elements may move, in an answer that is otherwise as exact as the twin."""
    return _MOST_TAILS * noise.tail * noise_at(want, noise, lying)


def _by_noise(actual: NDArray[Any], expected: NDArray[Any], noise: Noise, known: ErrorScales) -> OutputCheck:
    lying = layout(expected, known.shown)
    found = distance(
        actual,
        expected,
        lambda want: noise_at(want, noise, lying),
        MOST_NOISES,
        shown=known.shown,
        fill_below=lying.fill_below,
        fills_saturate=noise.precision != "fp32",
    )
    return _beside_nan(_judge_distance(found, actual, expected, noise, lying, known), found)


@np.errstate(all="ignore")
def _judge_distance(
    found: Distance,
    actual: NDArray[Any],
    expected: NDArray[Any],
    noise: Noise,
    lying: Layout,
    known: ErrorScales,
) -> OutputCheck:
    check, signal = _figures(found, expected), _signal(expected, noise, lying, known)
    error, own_noise, score = found.rms(found.errors), found.rms(found.units), found.rms(found.scores)
    # The first figure is swayed by the many small elements, and the second by the few large ones.
    noises = max(score, error / own_noise) if found.live else 0.0
    share = max(score / signal.score, error / signal.rms) if signal.score and signal.rms else 0.0
    if found.live:
        check.noise, check.signal = own_noise, signal.rms if signal.between_inputs else None
        check.rtol, check.atol = 0.0, _MOST_TAILS * noise.tail * own_noise
        check.rms_limit = min(MOST_NOISES * own_noise, _MOST_SIGNAL * signal.rms or math.inf)
    basis = f"the {'noise' if noise.measured else 'noise assumed'} at {noise.precision}"
    basis = basis.replace("at quantised", "for a quantised model")
    of_signal = f"{share:.0%} of" if share < 10 else _times(share)
    of_signal += " its signal" if signal.between_inputs else " its spread"
    size = f"it is off by {error:.3g} (root mean square), {_times(noises)} {basis}"
    if share >= 0.01:
        size += f" and {of_signal}"
    drowned = share > _MOST_SIGNAL
    unrelated = known.converted and found.live >= _GAIN_ELEMENTS and score >= signal.own_score > 0
    if noises > MOST_NOISES or (drowned and (noises > _NOISES_PAST_SIGNAL or unrelated)):
        if error:  # Each element has a noise of its own, so these are the figures for an error like this one.
            over = noises / MOST_NOISES if noises > MOST_NOISES else share / _MOST_SIGNAL
            check.noise, check.rms_limit, check.atol = error / noises, error / over, None
        return _fail_at_worst(check, size, found, actual, expected)
    level = _MEAN_TO_RMS * found.plain_scores / max(1, found.live)
    if found.worst_score > (most := _MOST_TAILS * noise.tail * max(1.0, level)):
        worst = wide(expected.reshape(-1)[found.worst_at :][:1])
        check.atol = most * float(noise_at(np.nan_to_num(worst), noise, lying)[0])
        size = f"it is off by up to {found.largest:.3g}, {_times(found.worst_score)} {basis}"
        return _fail_at_worst(check, size, found, actual, expected)
    if found.live >= _GAIN_ELEMENTS and found.rms(found.expected) > own_noise and not drowned:
        gain, limit = math.sqrt(found.actual / found.expected), max(_MOST_GAIN, _MOST_TAILS * noise.gain)
        if known.logits:
            live = np.isfinite(expected) & (expected >= lying.fill_below)
            gain = float(wide(actual[live]).std() / wide(expected[live]).std())
        if abs(gain - 1) > limit and not is_whole(expected.dtype):
            measure = "spread" if known.logits else "norm"
            reason = f"its {measure} is {gain:.3g} times the reference's, more than {limit:.0%} off"
            rms_limit = limit * found.rms(found.expected)
            return replace(check, verdict="fail", reason=reason, rms_limit=rms_limit, atol=None)
    if drowned:
        reason = (
            f"it is off by {of_signal}, which rounding alone could explain, "
            "so a right answer cannot be told from a wrong one on these inputs"
        )
        return replace(check, verdict="inconclusive", reason=reason)
    if known.converted and share > _DOUBTFUL_SIGNAL and noises > _DOUBTFUL_NOISES:
        reason = (
            f"{size}, which is more than a faithful conversion usually is, but too little to prove a fault"
        )
        return replace(check, verdict="inconclusive", reason=reason, remedy=_OWN_LIMITS)
    return check


@dataclass(frozen=True)
class _Signal:
    rms: float = 0.0
    score: float = 0.0
    """In units of noise."""
    between_inputs: bool = False
    own_score: float = 0.0
    """How far the elements lie from their own mean, which stands in when there is no other input."""


@np.errstate(all="ignore")
def _signal(expected: NDArray[Any], noise: Noise, lying: Layout, known: ErrorScales) -> _Signal:
    def rms(values: NDArray[Any]) -> float:
        return math.sqrt(float(np.square(np.abs(values)).mean())) if values.size else 0.0

    want = wide(sample(expected))
    live = np.isfinite(want) & (want.real >= lying.fill_below)
    if known.shown is not None:
        live &= sample(known.shown)
    if not live.any():
        return _Signal()
    want = want[live]
    units = noise_at(want, noise, lying)
    weights = np.square(units.min() / units)
    own = rms((want - (want * weights).sum() / weights.sum()) / units) if np.ptp(want.real) else 0.0
    others = np.array([wide(sample(other))[live] for other in known.others]).reshape(-1, want.size)
    usable = np.isfinite(others) & (others.real >= lying.fill_below)
    moved = (others - want) / math.sqrt(2)
    if between := rms(moved[usable]):
        return _Signal(between, rms((moved / units)[usable]), True, own)
    return _Signal(rms(want - want.mean()), own, False, own)


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if 10 <= ratio < 1e7 else f"{ratio:.2g} times"
