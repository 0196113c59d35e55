"""Applying rewrites one by one, and keeping those after which the model answers as the original does."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from orchestra._base.findings import refusal
from orchestra._data.convert import to_numpy
from orchestra._graph.model import Model, read_model
from orchestra._protocol.answers import Tolerance
from orchestra._protocol.tensors import Value
from orchestra._reference.conversion import converted_inputs
from orchestra._reference.session import reference_session
from orchestra._runtime.values import error_text, run_unbound
from orchestra._verify.outputs import compare
from orchestra.plugin import Finding

Feed = Mapping[str, Value]
Rewrite = Callable[[onnx.ModelProto], str]

_MOST_ERROR = 1e-3
"""As a share of an output's largest element. It is a quarter of an 8-bit step."""


class Rewriter:
    """`path` always holds the model as it is so far."""

    def __init__(self, original: Model, path: Path, custom_ops: str | None) -> None:
        self.done: list[str] = []
        self.findings: list[Finding] = []
        self.path = path
        self._original, self._custom_ops = original, custom_ops
        self._proto = onnx.load(original.info.path)
        self._expected: list[tuple[Feed, dict[str, Any]]] = []
        onnx.save(self._proto, path)

    def check_on(self, feeds: Sequence[Feed]) -> None:
        """Give the original's inputs on which rewrites are checked, and check those made so far."""
        try:
            session = reference_session(self._original.info.path, self._custom_ops)
            self._expected = [(feed, run_unbound(session, feed)) for feed in feeds]
        except Exception as error:  # The runtime's exceptions share no narrower base.
            message = f"the reference cannot run it: {error_text(error)}"
            raise refusal("not_adaptable", message, key="model", hint="Check data and dims.") from error
        if self.done and (problem := self._problem(self.path)):
            raise refusal("not_adaptable", f"{self.done[-1]}, and then {problem}", key="dims")

    def apply(self, name: str, rewrite: Rewrite) -> None:
        proto, trial = copy.deepcopy(self._proto), self.path.with_suffix(".trial.onnx")
        try:
            change = rewrite(proto)
            if proto == self._proto:
                return
            onnx.save(proto, trial)
            problem = self._problem(trial) if self._expected else ""
        except Exception as error:  # Those of onnx, onnx-ir and the runtime share no narrower base.
            problem = error_text(error)
        if problem:
            message = f"{name} was left out: {problem}"
            self.findings.append(Finding(code="rewrite_left_out", severity="warning", message=message))
            return
        trial.replace(self.path)
        self._proto = proto
        if change:
            self.done.append(change)

    def _problem(self, path: Path) -> str:
        model = read_model(path)
        try:
            session = reference_session(str(path), self._custom_ops)
            answers = [
                run_unbound(session, {**feed, **converted_inputs(feed, self._original, model)})
                for feed, _ in self._expected
            ]
        except Exception as error:
            return f"it does not run: {error_text(error)}"
        for answer, (_, outputs) in zip(answers, self._expected, strict=True):
            for name, value in outputs.items():
                expected = to_numpy(value)
                check = compare(to_numpy(answer[name]), expected, _tolerance(expected), "fp32", recorded=True)
                if check.verdict != "pass":
                    return f'the output "{name}" changes: {check.reason}'
        return ""


def _tolerance(expected: Any) -> Tolerance:
    if not (isinstance(expected, np.ndarray) and expected.dtype.kind == "f"):
        return Tolerance()
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return Tolerance(rtol=0.0, atol=_MOST_ERROR * float(largest))
