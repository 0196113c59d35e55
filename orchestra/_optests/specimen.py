"""A model with one set of inputs, in memory, and what the two references make of it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from orchestra._data.convert import write_data_set
from orchestra._protocol.answers import Reference, Tolerance, VerifySettings
from orchestra._reference.session import reference_session
from orchestra._runtime.values import error_text
from orchestra._verify.expected import Expected
from orchestra._verify.verifier import Verifier, failures

Arrays = dict[str, NDArray[Any]]

DATA_SET = "test_data_set_0"
QUANTISED_STEPS = 2.0
"""How far a QDQ test's output may be off: a step for rounding a tie, and one for a table or integer maths."""
_HALF_LIMITS = Tolerance(rtol=1e-2, atol=5e-2)  # onnx.reference rounds to fp16 after every step.


class InvalidModelError(Exception):
    """ONNX's shape inference or the CPU provider rejects the model."""


@dataclass(frozen=True)
class Specimen:
    proto: onnx.ModelProto
    inputs: Arrays

    def tensors(self) -> Arrays:
        """Give the constants with the inputs."""
        return {t.name: numpy_helper.to_array(t) for t in self.proto.graph.initializer} | self.inputs

    def run_on_cpu(self) -> Arrays:
        try:
            session = reference_session(self.proto.SerializeToString(), None)
            values = session.run(None, self.inputs)
        except Exception as error:  # The runtime's exceptions share no narrower base.
            raise InvalidModelError(error_text(error)) from None
        return {output.name: value for output, value in zip(self.proto.graph.output, values, strict=True)}

    def settle(self, *, with_shapes: bool = True) -> Arrays:
        """Give the CPU provider's answer, and declare the outputs as they came out."""
        graph = self.proto.graph
        del graph.value_info[:]
        for output in graph.output:
            output.ClearField("type")
        answer = self.run_on_cpu()
        if not all(isinstance(value, np.ndarray) for value in answer.values()):
            raise InvalidModelError("an output is no tensor")
        for output in graph.output:
            output.CopyFrom(declare(output.name, answer[output.name]))
            for dimension in () if with_shapes else output.type.tensor_type.shape.dim:
                dimension.Clear()
        try:
            onnx.shape_inference.infer_shapes(self.proto, check_type=True, strict_mode=True)
        except onnx.shape_inference.InferenceError as error:
            raise InvalidModelError(str(error)) from None
        return answer

    def write(self, folder: Path, expected: Arrays) -> None:
        """Write it as an ONNX test."""
        write_data_set(folder / DATA_SET, self.proto, self.inputs, expected)
        (folder / "model.onnx").write_bytes(self.proto.SerializeToString())


def declare(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def second_opinion(specimen: Specimen, replaced: Arrays | None = None) -> Arrays | None:
    """Give `onnx.reference`'s answer, or None where it raises, as it does for some valid models."""
    from onnx.reference import ReferenceEvaluator

    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            evaluator = ReferenceEvaluator(specimen.proto)
            values = evaluator.run(None, specimen.inputs | (replaced or {}))
        return {name: np.asarray(value) for name, value in zip(evaluator.output_names, values, strict=True)}
    except Exception:  # It raises whatever numpy does.
        return None


def contradiction(specimen: Specimen, on_cpu: Arrays) -> str:
    """Say how `onnx.reference` contradicts the CPU provider's answer, if it does."""
    if (other := second_opinion(specimen)) is None:
        return ""
    quantised = quantised_outputs(specimen.proto)
    limits = {
        name: _HALF_LIMITS if array.dtype == np.float16 else Tolerance() for name, array in on_cpu.items()
    }
    limits |= dict.fromkeys(quantised, Tolerance(atol=QUANTISED_STEPS))
    expected = Expected(Reference(recorded=tuple(other)), other)
    for name, reason in failures(
        Verifier(VerifySettings(tolerances=limits), expected).verify(on_cpu)
    ).items():
        return f'the CPU provider contradicts onnx.reference on "{name}": {reason}'
    return ""


def quantised_outputs(proto: onnx.ModelProto) -> list[str]:
    """Name the outputs that quantise a result. A test of QuantizeLinear itself has none."""
    computed = {name for node in proto.graph.node for name in node.output}
    outputs = {output.name for output in proto.graph.output}
    nodes = (node for node in proto.graph.node if node.op_type == "QuantizeLinear")
    return [node.output[0] for node in nodes if node.input[0] in computed and node.output[0] in outputs]
