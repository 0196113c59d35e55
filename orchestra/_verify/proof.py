"""Carrying what the layer check proved over to a session's own answers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._reference.estimates import is_numeric, load_arrays
from orchestra._reference.noise import is_whole, sample, wide
from orchestra._result.outputs import OutputCheck
from orchestra._verify.expected import Tensors
from orchestra._verify.outputs import compare

_ADRIFT = 0.5  # Of the signal. Right answers of quantised models seldom go further.
_DRIFTED = 0.01  # Of an output's spread.


def same_answers(settings: VerifySettings, answer: Tensors, other: Tensors) -> dict[str, OutputCheck]:
    """Give the outputs in which two answers of one provider differ by no more than a last float layer may."""
    actual, wanted = load_arrays(answer), load_arrays(other)
    precision = "fp32" if settings.precision == "quantised" else settings.arithmetic
    found = {}
    for name in wanted.keys() & actual.keys():
        got, want = actual[name], wanted[name]
        numeric = is_numeric(got) and is_numeric(want)
        if numeric and np.array_equal(got, want, equal_nan=want.dtype.kind == "f"):
            found[name] = OutputCheck(verdict="pass")
        elif not (numeric and is_whole(want.dtype)):
            found[name] = compare(got, want, Tolerance(), precision)
    return {name: check for name, check in found.items() if check.verdict == "pass"}


def proved_right(check: OutputCheck, same: OutputCheck) -> OutputCheck:
    """Keep the distance from the reference, with the limit of the comparison with the proved answer."""
    limits = replace(check, noise=None, rtol=None, atol=None, rms_limit=same.rms_limit)
    return replace(limits, verdict="pass", reason="", judged_as="layer by layer")


def is_adrift(settings: VerifySettings, check: OutputCheck) -> bool:
    """Tell whether a quantised model's error is so large that its noise must explain it too."""
    if settings.precision != "quantised" or not check.signal:
        return False
    return (check.rms_error or 0.0) > _ADRIFT * check.signal


@np.errstate(all="ignore")
def has_drifted(answer: Tensors, reference: Tensors) -> bool:
    actual = load_arrays(answer)
    for name, want in load_arrays(reference).items():
        got = actual.get(name)
        if got is None or not (is_numeric(got) and is_numeric(want) and want.size):
            continue
        if got.shape != want.shape:
            return True
        values = wide(sample(want))
        if np.std(wide(sample(got)) - values) > _DRIFTED * np.std(values):
            return True
    return False
