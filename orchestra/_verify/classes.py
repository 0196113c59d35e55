"""The figures that say how good a conversion is, and the outputs that `top1` and `kl` limit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._graph.index import words
from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._reference.estimates import Arrays, is_numeric
from orchestra._reference.noise import is_whole, live_sample
from orchestra._result.outputs import OutputCheck
from orchestra._verify.expected import Expected
from orchestra._verify.logits import agreement
from orchestra._verify.meanings import OTHER_WORDS, Choice


def limits_classes(tolerance: Tolerance) -> bool:
    return tolerance.top1 is not None or tolerance.kl is not None


def spare_other_outputs(settings: VerifySettings, wanted: Arrays, expected: Expected) -> dict[str, Tolerance]:
    """Keep a whole session's `top1` and `kl` to its class scores, if any output looks like some."""
    tolerances, spared, any_classes = settings.tolerances, {}, False
    for name, tolerance in tolerances.items():
        if not limits_classes(tolerance) or name in settings.scored or name not in wanted:
            continue
        labels = isinstance(expected.meanings.of.get(name), Choice) and tolerance.top1 is not None
        shape = getattr(wanted[name], "shape", ())
        if labels or _class_axis(name, shape, expected, asked=False) is not None:
            any_classes = True
        else:
            spared[name] = replace(tolerance, top1=None, kl=None)
    return tolerances | spared if any_classes else tolerances


def add_agreement(
    check: OutputCheck, name: str, got: Any, want: Any, expected: Expected, scored: bool
) -> None:
    """`check` holds its limits already. They are `scored` if they were set for this output in particular."""
    if not isinstance(want, np.ndarray) or np.shape(got) != want.shape or not want.size:
        return
    shown, asked = expected.shown(name, want.shape), (check.min_top1, check.max_kl) != (None, None)
    if isinstance(expected.meanings.of.get(name), Choice) or (asked and _could_be_labels(want)):
        same = (got == want) if shown is None else (got == want)[shown]
        check.rows, check.top1 = int(np.size(same)), float(np.mean(same))
        if not scored:
            check.max_kl = None
    elif is_numeric(want) and check.rms_error is not None:
        if not expected.stepped:  # The error of a trace is that of its worst steps, which is no mean.
            values = live_sample(want, shown)
            check.variance = float(values.var()) if values.size else None
        axis = _class_axis(
            name, want.shape, expected, asked=asked and (scored or _could_be_scores(name, want))
        )
        if axis is not None and (found := agreement(got, want, axis, shown)):
            check.rows, check.top1, check.kl = found.rows, found.top1, min(found.kl, 1e300)


def _could_be_scores(name: str, want: NDArray[Any]) -> bool:
    """An embedding often has one dimension that is always the largest, so its top-1 would always agree."""
    if words(name) & OTHER_WORDS:
        return False
    best = np.argmax(want, 1 if want.ndim > 3 else -1) if want.ndim else want
    return best.size < 2 or bool((best != best.flat[0]).any())


def _could_be_labels(want: NDArray[Any]) -> bool:
    return not is_numeric(want) or (is_whole(want.dtype) and want.itemsize > 2)


def _class_axis(name: str, shape: tuple[int, ...], expected: Expected, *, asked: bool) -> int | None:
    if expected.logits:
        return -1
    return expected.meanings.class_axis(name, shape, asked=asked)
