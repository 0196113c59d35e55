"""Following a conversion's error through the model, by the tensors that it shares with the original."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from orchestra._base.findings import refusal
from orchestra._data.convert import to_numpy
from orchestra._graph.index import GraphIndex
from orchestra._graph.model import Model
from orchestra._graph.wiring import MOVES, is_heavy
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._reference.conversion import converted_inputs
from orchestra._reference.estimates import Arrays, is_numeric
from orchestra._reference.noise import is_whole, layout, live_sample
from orchestra._reference.session import reference_session
from orchestra._result.outputs import Layer
from orchestra._runtime.values import error_text, run_unbound
from orchestra._verify.distance import distance
from orchestra._verify.meanings import Meanings
from orchestra.plugin import Tensor

MOST_FEEDS = 8
_MOST_DB = 140.0  # About fp32's own rounding. It stands for no error at all.
_GIVEN = "orchestra_given/"
_FOLDED = ("Relu", "Clip")


def chart_layers(
    model: Model,
    original: Model,
    feeds: Sequence[Feed],
    custom_ops: str | None,
    on_progress: Callable[[], object],
) -> list[Layer]:
    """Run both models on the CPU provider, and give the signal-to-noise ratio after each layer."""
    graph = original.index_as_written
    if model.proto is None or graph is None or model.info.contexts or original.info.contexts:
        raise refusal("no_layers", "a compiled or .ort model does not show its layers")
    converted = onnx.ModelProto()
    converted.CopyFrom(model.proto)
    pairs, meanings = _pairs(graph, converted.graph), Meanings(original)
    sums: dict[str, Any] = {}
    redo = None
    try:
        on_progress()
        own = _exposing(converted, model, pairs.values(), custom_ops)
        other = _exposing(graph.proto, original, pairs, custom_ops)
        for feed in feeds[:MOST_FEEDS]:
            on_progress()
            inputs = tensors.load(feed.path)
            actual, inputs = own(inputs), inputs | converted_inputs(inputs, model, original)
            expected: Any = other(inputs)
            given = {name: expected[name] for name in pairs if are_floats(expected[name])}
            alike = [name for name in given if _is_like(actual[pairs[name]], given[name])]
            given |= {name: np.asarray(actual[pairs[name]]).astype(given[name].dtype) for name in alike}
            redo = redo or _exposing(_cut(graph.proto, given), original, pairs, custom_ops)
            redone = redo(inputs | {_GIVEN + name: value for name, value in given.items()})
            for name in alike:
                got, want = given[name], expected[name]
                tensor = Tensor(name=name, role="output", dtype="float", shape=None)
                shown = meanings.shown(tensor, want.shape, inputs)
                signal, error = powers(got, want, shown)
                added = powers(got, redone[name], shown, signal)[1] if _is_like(redone[name], got) else error
                sums[name] = sums.get(name, 0) + np.array([signal, error, added])
    except Exception as error:  # The runtime's exceptions share no narrower base.
        raise refusal("no_layers", f"the CPU provider cannot show the layers: {error_text(error)}") from None
    ratios = {name: each / each[0] for name, each in sums.items() if each[0]}
    layers = _layers(graph, {name: float(each[1]) for name, each in ratios.items()})
    return [replace(layer, added_db=to_db(float(ratios[layer.tensor][2]))) for layer in layers]


def _is_like(got: Any, want: Any) -> bool:
    return bool(are_floats(got) and got.shape == want.shape and want.size > 1)


def _cut(original: onnx.ModelProto, given: Mapping[str, Any]) -> onnx.ModelProto:
    """Let each layer read the conversion's tensors. What it then gets wrong is no error of its own."""
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    for node in proto.graph.node:
        node.input[:] = [_GIVEN + name if name in given else name for name in node.input]
    for name, value in given.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        proto.graph.input.append(onnx.helper.make_tensor_value_info(_GIVEN + name, kind, None))
    return proto


def are_floats(*arrays: Any) -> bool:
    return all(is_numeric(array) and not is_whole(array.dtype) for array in arrays)


def powers(got: Any, want: Any, shown: Any, signal: float | None = None) -> tuple[float, float]:
    """Give the signal's power and the error's. An element that is no longer finite costs the whole signal."""
    found = distance(got, want, np.abs, math.inf, shown=shown, fill_below=layout(want, shown).fill_below)
    if signal is None:
        values = live_sample(want, shown)
        signal = float(values.var()) if values.size else 0.0
    error = found.rms(found.errors) ** 2
    return signal, max(error, signal) if math.isinf(found.largest) else error


def _pairs(original: GraphIndex, graph: onnx.GraphProto) -> dict[str, str]:
    """Give the original's tensors that are worth charting, each with what stands for it in `graph`.

    Quantisers keep names. A tensor is taken after its quantisation, and `graph` gains the nodes to undo that.
    """
    made = {name for node in graph.node for name in node.output}
    weights = {tensor.name for tensor in graph.initializer}
    quantised = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "QuantizeLinear"}
    restored = {
        quantised[node.input[0]]: node.output[0]
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.input[0] in quantised
    }
    nodes, live, outputs = original.nodes, original.varying, set(original.outputs)
    pairs = {name: restored[name] for name in original.inputs if name in restored}
    has_heavy = any(map(is_heavy, nodes))
    for node in nodes:
        for name in live.intersection(node.output):
            steps = [f"{name}_{part}" for part in ("quantized", "scale", "zero_point")]
            if name not in made and steps[0] in made and weights.issuperset(steps[1:]):
                restored[name] = f"{name}_restored_for_chart"
                graph.node.append(onnx.helper.make_node("DequantizeLinear", steps, [restored[name]]))
            if name in restored and (node.op_type not in MOVES or name in outputs):
                pairs[name] = restored[name]
            elif name in made and (is_heavy(node) or name in outputs or not has_heavy):
                pairs[name] = name
    return pairs


def _exposing(
    proto: onnx.ModelProto, model: Model, names: Iterable[str], custom_ops: str | None
) -> Callable[[dict[str, tensors.Value]], Arrays]:
    given = {value.name for value in proto.graph.output}
    more = onnx.GraphProto(
        output=[onnx.ValueInfoProto(name=n) for n in dict.fromkeys(names) if n not in given]
    )
    # Messages that follow each other are merged, which spares a copy of the weights.
    data = proto.SerializeToString() + onnx.ModelProto(graph=more).SerializeToString()
    session = reference_session(data, custom_ops, Path(model.info.path).parent)
    return lambda inputs: {name: to_numpy(value) for name, value in run_unbound(session, inputs).items()}


def _layers(graph: GraphIndex, ratios: dict[str, float]) -> list[Layer]:
    """`ratios` are of the error's power to the signal's."""
    producers = graph.outer_producers
    layers = [
        Layer(node=name, operator="input", tensor=name, snr_db=to_db(ratio), snr_before_db=_MOST_DB)
        for name, ratio in ratios.items()
        if name not in producers
    ]
    carried = dict(ratios)
    for node, read in zip(graph.nodes, graph.reads, strict=True):
        before = max((carried.get(name, 0.0) for name in read), default=0.0)
        for name in node.output:
            carried.setdefault(name, 0.0 if node.op_type == "Shape" else before)
            if name in ratios:
                folded = node.op_type in _FOLDED and node.input[0] not in ratios
                owner = producers.get(node.input[0], node) if folded else node
                layers.append(
                    Layer(
                        node=owner.name or owner.output[0],
                        operator=owner.op_type,
                        tensor=name,
                        snr_db=to_db(ratios[name]),
                        snr_before_db=to_db(before),
                    )
                )
    return layers


def to_db(ratio: float) -> float:
    return min(_MOST_DB, -10 * math.log10(ratio)) if ratio > 0 else _MOST_DB
