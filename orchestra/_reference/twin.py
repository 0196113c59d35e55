"""A model's twin, which rounds its weights and the results of its arithmetic as a provider might."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from orchestra._graph.model import Model
from orchestra._graph.walk import attribute, fed_inputs
from orchestra._graph.wiring import MOVES, SHAPE_READERS, sorted_nodes
from orchestra._protocol.tensors import Value
from orchestra._reference.rounding import EXACT, FLOAT_BITS, Rounding
from orchestra._reference.session import reference_session
from orchestra._runtime.values import run_unbound

_FLOAT = onnx.TensorProto.FLOAT
_FLOATS = {_FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16}
_OPSET_WITH_WHERE = 9
_PREFIX = "orchestra_twin/"
_LEAN = f"{_PREFIX}lean"
# Their float inputs after the first are settings, such as a scale, which providers keep exact.
_FIRST_INPUT_ONLY = {"Resize", "Upsample", "Pow", "QuantizeLinear", "NonMaxSuppression", "Dropout"}
_FIRST_INPUT_ONLY |= {
    "MatMulNBits"
}  # It packs its scales when it loads, and gives zeros if they are computed.
_NO_INPUT = {"Range", "OneHot", "Cast", "CastLike", "DequantizeLinear", "Loop", "Scan", "If", "Equal"}
_APPROXIMATED = {"Softmax", "Sigmoid", "Gelu", "FastGelu", "BiasGelu", "QuickGelu", "Erf"}
_MAKE_FLOATS = {"DequantizeLinear", "MatMulIntegerToFloat", "EmbedLayerNormalization", "GatherBlockQuantized"}


class Twin:
    """One session serves every precision, since the bits to keep are inputs."""

    def __init__(self, model: Model, custom_ops: str | None, exposed: Iterable[str] = ()) -> None:
        """`exposed` are inner tensors to give as outputs too. Raises what the runtime does."""
        assert model.index is not None
        proto = _with_rounding(model.index.proto, exposed)
        self.session = reference_session(proto.SerializeToString(), custom_ops, Path(model.info.path).parent)

    def run(self, inputs: Mapping[str, Value], rounding: Rounding, draw: int = 0) -> dict[str, Value]:
        return run_unbound(self.session, {**inputs, **twin_settings(rounding, draw)})


def twin_settings(rounding: Rounding, draw: int) -> dict[str, Value]:
    """Draw 0 rounds. Each later one keeps a bit more and doubles the error, which gives fresh errors
    of the same size, and still leaves alone the numbers that are exact, such as a mask's ones.
    """
    settings: dict[str, Value] = {}
    for kind, bits in rounding._asdict().items():
        dropped = FLOAT_BITS - bits - draw
        settings[f"{_PREFIX}{kind}_split"] = np.array(2.0 ** max(1, dropped) + 1, np.float32)
        gain = 0.0 if bits == FLOAT_BITS else (-2.0) ** draw
        settings[f"{_PREFIX}{kind}_gain"] = np.array(gain, np.float32)
    # An approximated Softmax does not sum to 1, an error that no later sum averages away.
    lean = 0.0 if rounding.functions == FLOAT_BITS else (-1) ** draw * 2.0**-rounding.functions / 4
    settings[_LEAN] = np.array(1 - lean, np.float32)
    return settings


def _with_rounding(original: onnx.ModelProto, exposed: Iterable[str]) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    opsets = {
        "" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in proto.opset_import
    }
    if "" not in opsets:
        proto.opset_import.append(helper.make_opsetid("", opsets.setdefault("", _OPSET_WITH_WHERE)))
    rounder = _Rounder(opsets[""])
    rounder.rewrite(proto.graph, {value.name for value in fed_inputs(proto)})
    proto.graph.input.extend(helper.make_tensor_value_info(n, _FLOAT, []) for n in twin_settings(EXACT, 0))
    given = {value.name for value in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=n) for n in dict.fromkeys(exposed) if n not in given)
    return proto


class _Rounder:
    """Rounds each float that arithmetic reads, unless it only serves to work out shapes."""

    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._types: dict[str, int] = {}
        self._varying: set[str] = set()
        """Tensors that depend on the values of the inputs."""
        self._count = 0

    def rewrite(self, graph: onnx.GraphProto, varying: set[str]) -> None:
        self._varying |= varying
        self._types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        self._types |= {value.name: value.type.tensor_type.elem_type for value in graph.input}
        declared = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
        nodes: list[onnx.NodeProto] = []
        rounded: dict[str, str] = {}
        for node in sorted_nodes(graph):
            inner = [entry.g for entry in node.attribute if entry.HasField("g")]
            for body in inner:
                self.rewrite(body, {value.name for value in body.input})
            for name, kind in zip(node.output, self._output_types(node), strict=False):
                self._types[name] = declared.get(name) or kind
            if inner or (node.op_type not in SHAPE_READERS and not self._varying.isdisjoint(node.input)):
                self._varying.update(filter(None, node.output))
                for slot, name in enumerate(node.input[: _slots_rounded(node)]):
                    if name and self._types.get(name) in _FLOATS:
                        if name not in rounded:
                            setting = "values" if name in self._varying else "weights"
                            rounded[name] = self._round(name, setting, nodes)
                        node.input[slot] = rounded[name]
            nodes.append(node)
            if node.op_type in _APPROXIMATED and self._types[node.output[0]] in _FLOATS:
                self._round_result(node, nodes)
        del graph.node[:]
        graph.node.extend(nodes)

    def _round_result(self, node: onnx.NodeProto, nodes: list[onnx.NodeProto]) -> None:
        name, unrounded = node.output[0], f"{_PREFIX}unrounded/{node.output[0]}"
        node.output[0], self._types[unrounded] = unrounded, self._types[name]
        self._round(unrounded, "functions", nodes, leans=node.op_type == "Softmax")
        nodes[-1].output[0] = name

    def _round(self, name: str, setting: str, nodes: list[onnx.NodeProto], *, leans: bool = False) -> str:
        def add(operator: str, *inputs: str, to: int | None = None) -> str:
            self._count += 1
            nodes.append(helper.make_node(operator, inputs, [f"{_PREFIX}{self._count}"], to=to))
            return str(nodes[-1].output[0])

        kind = self._types[name]
        exact = name if kind == _FLOAT else add("Cast", name, to=_FLOAT)
        # Veltkamp's splitting keeps the leading bits. Unlike a cast, it overflows no sooner than a float.
        scaled = add("Mul", exact, f"{_PREFIX}{setting}_split")
        leading = add("Sub", scaled, add("Sub", scaled, exact))
        result = add("Add", exact, add("Mul", add("Sub", leading, exact), f"{_PREFIX}{setting}_gain"))
        if leans:
            result = add("Mul", result, _LEAN)
        if self._opset >= _OPSET_WITH_WHERE:  # Infinity, and a fill value near it, have become NaN.
            result = add("Where", add("IsNaN", result), exact, result)
        return result if kind == _FLOAT else add("Cast", result, to=kind)

    def _output_types(self, node: onnx.NodeProto) -> Sequence[int]:
        """Give element types, with 0 for unknown. ONNX's own inference stops at the runtime's operators."""
        given = [self._types.get(name, 0) for name in node.input]
        found = [0] * len(node.output)
        if node.op_type == "Cast":
            return [attribute(node, "to")]
        if node.op_type in ("Constant", "ConstantOfShape"):
            tensor = attribute(node, "value")
            floats = node.op_type != "Constant" or any("float" in entry.name for entry in node.attribute)
            return [tensor.data_type if tensor is not None else _FLOAT if floats else 0]
        if body := attribute(node, "then_branch") or attribute(node, "body"):
            return [self._types.get(value.name, 0) for value in body.output][-len(found) :]
        if node.op_type in _MAKE_FLOATS:
            return [next((kind for kind in given if kind in _FLOATS), 0), *found[1:]]
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type, self._opset):
            keeps = given and node.domain != "ai.onnx.ml" and not node.op_type.startswith("Q")
            return [given[0] if keeps else 0, *found[1:]]
        schema = onnx.defs.get_schema(node.op_type, self._opset)
        bound = {formal.type_str: kind for formal, kind in zip(schema.inputs, given, strict=False) if kind}
        formals = [*schema.outputs, *[schema.outputs[-1]] * len(found)]
        return [bound.get(formal.type_str, 0) for formal in formals[: len(found)]]


def _slots_rounded(node: onnx.NodeProto) -> int:
    if node.op_type in MOVES or node.op_type in _NO_INPUT or node.op_type.startswith("QLinear"):
        return 0
    return 1 if node.op_type in _FIRST_INPUT_ONLY else len(node.input)
