"""Judging the tensors that a provider gave for one request, layer by layer."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orchestra._data.convert import write_data_set
from orchestra._graph import pieces
from orchestra._graph.model import Model, read_model
from orchestra._graph.precision import is_dequantiser
from orchestra._graph.walk import fed_inputs
from orchestra._judge.checks import coarsest
from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._protocol.layers import Exposure
from orchestra._protocol.tensors import Value
from orchestra._reference.estimates import (
    Arrays,
    NoiseEstimate,
    NoiseEstimator,
    estimate_noise,
    is_numeric,
    load_arrays,
)
from orchestra._reference.rounding import Rounding, rounding
from orchestra._reference.session import reference_session
from orchestra._result.outputs import LayerCheck, OutputCheck
from orchestra._runtime.values import run_unbound
from orchestra._verify.expected import Expected
from orchestra._verify.layers import graphs
from orchestra._verify.layers.cuts import CannotCutError, Cut, find_cuts
from orchestra._verify.layers.fixed_ranges import best_reading
from orchestra._verify.layers.graphs import redone
from orchestra._verify.layers.residuals import judge_steps, unrounded_inputs
from orchestra._verify.verifier import Verifier
from orchestra.plugin import Precision

Values = Mapping[str, Value]

_DRAWS = 2  # A layer magnifies little, so its noise needs few.
_FUSED_INPUTS = 2  # A sum or a product may be fused with what makes either of its inputs.
_PLAINLY_RIGHT = 1e-5


class LayerVerifier:
    """The layers of one model. It keeps the reference's session, and no request's tensors."""

    def __init__(
        self,
        model: Model,
        settings: VerifySettings,
        scratch: Path,
        on_progress: Callable[[], object] = lambda: None,
        *,
        exposure: Exposure = "dequantised",
    ) -> None:
        if model.index is None or model.info.contexts:
            raise CannotCutError("a compiled or .ort model cannot be cut")
        self.cuts = find_cuts(model.index, settings.tolerances, exposure)
        self._folder = Path(model.info.path).parent
        self._settings = settings
        self._scratch = scratch
        self._on_progress = on_progress
        self._session: Any = None

    def write_exposed(self, path: Path) -> None:
        """Write the model for the provider, with every cut as an output."""
        proto = graphs.exposing(self.cuts)
        proto.graph.name = path.stem  # A provider's cache may go by the name of the file or of the graph.
        pieces.save(proto, path, self._folder)

    def verify(self, values: Values, evidence: Path | None = None) -> LayerCheck:
        """`values` are a request's inputs and exposed tensors. A wrong layer is saved in `evidence`."""
        values, replayed = self._read(graphs.cut_values(self.cuts, values))
        given = load_arrays(values)
        found = {cut.tensor: self._judge(cut, given, replayed, None) for cut in self.cuts.judged}
        unsettled = [cut for cut in self.cuts.judged if found[cut.tensor].verdict != "pass"]
        estimates = {}
        for narrows in (False, True):
            if group := [cut for cut in unsettled if cut.narrows == narrows]:
                estimates[narrows] = self._noise(group, values, replayed, "quantised" if narrows else "fp32")
                found |= {cut.tensor: self._judge(cut, given, replayed, estimates[narrows]) for cut in group}
        # A provider does not round between layers that it fuses, even if it also gives the first's result.
        for slot in range(_FUSED_INPUTS):
            wrong = [cut for cut in unsettled if found[cut.tensor].verdict == "fail"]
            if finer := unrounded_inputs(wrong, slot, given, replayed):
                fused = self._replay({**values, **finer})
                for cut in wrong:
                    if (check := self._judge(cut, given, fused, estimates[cut.narrows])).verdict == "pass":
                        found[cut.tensor] = check
        layers = [cut for cut in self.cuts.judged if cut.quantiser or not self._only_dequantises(cut)]
        check = LayerCheck(
            verdict="pass",
            layers=len(layers),
            inputs=1,
            steps=max((each.steps for each in found.values() if each.steps is not None), default=None),
            share=max((found[c.tensor].share or 0.0 for c in layers if not c.quantiser), default=None),
        )
        for verdict in ("fail", "inconclusive"):
            if cuts := [cut for cut in self.cuts.judged if found[cut.tensor].verdict == verdict]:
                first, node = cuts[0], cuts[0].main_node
                if verdict == "fail" and evidence:
                    self._save(first, values, evidence)
                return replace(
                    check,
                    verdict=found[first.tensor].verdict,
                    reason=found[first.tensor].reason,
                    node=(node.name or node.output[0]) if node else first.tensor,
                    operator=node.op_type if node else "",
                    tensor=first.tensor,
                    wrong_layers=len(cuts) if verdict == "fail" else 0,
                )
        return check

    def _only_dequantises(self, cut: Cut) -> bool:
        return len(cut.nodes) == 1 and is_dequantiser(cut.nodes[0])

    def _read(self, exposed: Values) -> tuple[Values, Arrays]:
        """Give the tensors as the provider's next layers read them, and the layers redone from those."""
        given, rescaled = load_arrays(exposed), Arrays()
        while True:
            values = {**exposed, **rescaled}
            replayed, earlier, rescaled = self._replay(values), rescaled, {}
            for cut in self.cuts.judged:
                if reading := best_reading(
                    self.cuts.index, cut, given, replayed, self._settings.approximations
                ):
                    replayed[redone(cut.tensor, "scale")] = reading.scale
                    replayed[redone(cut.tensor, "zero")] = reading.zero
                    if reading.rescaled:
                        rescaled[cut.tensor] = reading.values
            if rescaled.keys() == earlier.keys():
                return values, replayed

    def _replay(self, values: Values) -> Arrays:
        self._on_progress()
        if self._session is None:
            proto = graphs.replay(self.cuts, self.cuts.judged, values).SerializeToString()
            self._session = reference_session(proto, self._settings.custom_ops, self._folder)
        inputs = {each.name: values.get(each.name) for each in self._session.get_inputs()}
        return load_arrays(run_unbound(self._session, inputs))

    def _judge(self, cut: Cut, given: Arrays, replayed: Arrays, estimate: NoiseEstimate | None) -> LayerCheck:
        name = redone(cut.tensor)
        if cut.quantiser:
            noise = estimate.measured.get(name) if estimate else None
            residual = judge_steps(
                self.cuts.index, cut, given, replayed, self._settings.approximations, noise
            )
            found = LayerCheck(
                verdict="fail" if residual.wrong else "pass", reason=residual.wrong, steps=residual.steps
            )
        else:
            check = self._judge_floats(name, given[cut.tensor], replayed[name], estimate)
            share = _share(check.rms_error, replayed[name])
            found = LayerCheck(verdict=check.verdict, reason=f"differs: {check.reason}", share=share)
        if found.verdict == "fail" and cut.chooses:
            return replace(found, verdict="inconclusive", reason=f"{found.reason}, but may have broken a tie")
        return found

    @np.errstate(all="ignore")
    def _judge_floats(self, name: str, got: Any, want: Any, estimate: NoiseEstimate | None) -> OutputCheck:
        if is_numeric(want) and is_numeric(got) and want.dtype == np.float32 and got.shape == want.shape:
            # Most layers of most providers are this close, which is far quicker to see.
            error = float(np.abs(got - want).max(initial=0))
            if error <= _PLAINLY_RIGHT * float(np.abs(want).mean() if want.size else 0) < math.inf:
                return OutputCheck(verdict="pass", rms_error=error)
        precision = estimate.precision if estimate else "fp32"
        settings = VerifySettings(precision=precision, tolerances={name: Tolerance()})
        expected = Expected(values={name: want}, estimator=(lambda *_: estimate) if estimate else None)
        if estimate:
            return Verifier(settings, expected).check_with_noise({name: got}, [name], precision)[name]
        return Verifier(settings, expected).check_without_noise({name: got})[name]

    def _noise(self, cuts: list[Cut], values: Values, replayed: Arrays, least: Precision) -> NoiseEstimate:
        """Measure how far the provider's float arithmetic alone moves these layers."""
        proto, path = graphs.replay(self.cuts, cuts, values), self._scratch / "unsettled" / "model.onnx"
        pieces.save(proto, path, self._folder)
        inputs = {each.name: values.get(each.name) for each in fed_inputs(proto)}
        del proto
        model, settings = read_model(path), self._settings
        halves = [dtype for dtype in map(_half_precision, replayed.values()) if dtype]
        precision = coarsest(settings.arithmetic, least, *halves)
        bits = rounding(precision, replace(model, precision="fp32"), function_bits=settings.function_bits)
        twin = NoiseEstimator(
            model, settings.custom_ops, (), self._on_progress, approximations=settings.approximations
        )
        exact = {name: replayed[name] for name in (redone(cut.tensor) for cut in cuts)}
        rounded = {name for cut in cuts for name in cut.rounded_inputs}

        def run(rounding: Rounding, draw: int) -> Arrays:
            moved = {
                name: _as_dequantised(name, inputs[name], replayed, draw) for name in rounded & inputs.keys()
            }
            return twin.run(inputs | moved, rounding, draw)

        return estimate_noise(run, precision, bits, _DRAWS, exact=lambda: exact)

    def _save(self, cut: Cut, values: Values, folder: Path) -> None:
        proto = graphs.test_case(self.cuts, cut, values)
        inputs = {each.name: values.get(each.name) for each in fed_inputs(proto)}
        pieces.save(proto, folder / "model.onnx", self._folder)
        session = reference_session(str(folder / "model.onnx"), self._settings.custom_ops)
        write_data_set(folder / "test_data_set_0", proto, inputs, run_unbound(session, inputs))
        write_data_set(folder / "actual", proto, {}, values)


def _as_dequantised(name: str, value: Any, replayed: Arrays, draw: int) -> Any:
    """Add the error of dequantising as `q * scale - zero * scale`, which does not shrink with the value."""
    if not (isinstance(value, np.ndarray) and value.dtype == np.float32 and redone(name, "zero") in replayed):
        return value
    offset = np.abs(replayed[redone(name, "zero")] * replayed[redone(name, "scale")]).max()
    error = np.random.default_rng(draw).uniform(-1, 1, value.shape) * np.spacing(np.float32(offset))
    return np.asarray(value + error, np.float32)


def _half_precision(value: Any) -> Precision | None:
    halves: dict[str, Precision] = {"float16": "fp16", "bfloat16": "bf16"}
    return halves.get(value.dtype.name) if is_numeric(value) else None


def _share(error: float | None, want: Any) -> float | None:
    if not (error and is_numeric(want)):
        return None
    size = math.sqrt(float(np.square(want[np.isfinite(want)], dtype=np.float64).sum()) / want.size)
    return error / size if size else None
