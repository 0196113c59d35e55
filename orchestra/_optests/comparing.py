"""Giving a test's answers to the verifier, and a failure to the CPU provider."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime as ort

from orchestra._graph.model import read_model
from orchestra._judge.checks import combine
from orchestra._optests.specimen import QUANTISED_STEPS
from orchestra._protocol import tensors
from orchestra._protocol.answers import Reference, Tolerance, VerifySettings
from orchestra._protocol.optests import Compared, Comparison, Limits, Trial
from orchestra._protocol.tensors import Value
from orchestra._reference.estimates import NoiseEstimate, NoiseEstimator, estimate_noise, load_arrays
from orchestra._reference.rounding import rounding
from orchestra._reference.session import reference_session
from orchestra._result.outputs import OutputCheck
from orchestra._runtime.sessions import create_session
from orchestra._runtime.values import error_text, run_unbound
from orchestra._verify.expected import Expected, Tensors
from orchestra._verify.verifier import Checks, Verifier, failures
from orchestra.plugin import CPU_PROVIDER, Precision

_LARGEST_HALF = float(np.finfo(np.float16).max)


def compare(comparison: Comparison) -> Compared:
    trial, found = comparison.trial, dict[str, list[OutputCheck]]()
    for answer in comparison.answers:
        for name, check in _check(trial, answer.feed, tensors.load(answer.path)).items():
            if check.verdict == "fail" and len(trial.references) > 1:
                check.reason += f" (data set {answer.feed + 1} of {len(trial.references)})"
            found.setdefault(name, []).append(check)
    outputs = {name: combine(checks) for name, checks in found.items()}
    if comparison.answers and not failures(outputs):
        return Compared(outputs=outputs)
    on_cpu = _failure_on_cpu(trial, wrong=set(failures(outputs))) if comparison.ask_cpu else ""
    return Compared(outputs=outputs, on_cpu=on_cpu, unspecified=_past_the_devices_range(trial))


def _check(trial: Trial, feed: int, actual: Mapping[str, Value]) -> Checks:
    reference = trial.references[feed]
    return check(trial.model, trial.feeds[feed].path, actual, reference, None, trial.limits)


def check(
    model: str,
    inputs: Tensors,
    actual: Mapping[str, Value],
    reference: Reference,
    values: Mapping[str, Value] | None,
    limits: Limits,
) -> Checks:
    """Verify one answer. `values` stand in for the reference's file.

    The limits for a recording are fp32's. What misses them at a lower precision is held to that one's noise.
    No output is given a meaning, which would forgive the order of ties: the specification fixes that.
    """

    def estimate(precision: Precision, arithmetic: Precision, draws: int) -> NoiseEstimate:
        whole = read_model(model)
        twin = NoiseEstimator(whole, None, [], lambda: None)
        run = functools.partial(twin.run, tensors.load(inputs) if isinstance(inputs, str) else inputs)
        return estimate_noise(
            run, precision, rounding(arithmetic, whole, function_bits=limits.function_bits), draws
        )

    tolerances = dict.fromkeys(actual, limits.tolerance)
    if limits.tolerance == Tolerance():
        tolerances |= dict.fromkeys(limits.quantised, Tolerance(atol=QUANTISED_STEPS))
    settings = VerifySettings(precision=limits.precision, arithmetic=limits.arithmetic, tolerances=tolerances)
    expected = Expected(reference, values, functools.cache(estimate))
    checks = Verifier(settings, expected).verify(actual)
    if limits.precision == "fp32" or not failures(checks):
        return checks
    wanted = expected.load(actual)[1]
    rounded = [name for name in failures(checks) if name in reference.recorded and _is_rounded(wanted[name])]
    settings = replace(settings, tolerances={name: tolerances[name] for name in rounded})
    if rounded and limits.tolerance == Tolerance():
        computed = Expected(replace(reference, recorded=()), values, functools.cache(estimate))
        checks |= Verifier(settings, computed).verify(actual)
    return checks


def _is_rounded(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and not np.isnan(value).any()


def _failure_on_cpu(trial: Trial, wrong: set[str]) -> str:
    """Say how the CPU provider fails in the same way: in all the `wrong` outputs, or else by an error."""
    try:
        session = reference_session(trial.model, None) if wrong else _optimised_session(trial.model)
        answers = [run_unbound(session, tensors.load(feed.path)) for feed in trial.feeds]
    except Exception as error:  # The runtime's exceptions share no narrower base.
        return "" if wrong else error_text(error)
    found: dict[str, str] = {}
    for feed, answer in enumerate(answers if wrong else ()):
        found |= failures(_check(trial, feed, answer))
    if wrong and wrong <= found.keys():
        return f'its output "{min(wrong)}" is wrong: {found[min(wrong)]}'
    return ""


def _optimised_session(model: str) -> Any:
    """The runtime rewrites whatever a provider leaves to it, and the error may be its own."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    return create_session(model, options, [(CPU_PROVIDER, {})])


def _past_the_devices_range(trial: Trial) -> str:
    if trial.limits.arithmetic != "fp16":
        return ""
    for path in filter(
        None, [*(feed.path for feed in trial.feeds), *(each.path for each in trial.references)]
    ):
        for value in load_arrays(path).values():
            if _is_rounded(value) and (np.abs(value[np.isfinite(value)]) > _LARGEST_HALF).any():
                return "it has numbers that fp16, in which the device computes, cannot hold"
    return ""
