"""Where to cut a graph into layers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import onnx

from orchestra._graph.index import SAME_VALUES, GraphIndex
from orchestra._graph.precision import is_dequantiser
from orchestra._graph.walk import attribute, subgraphs
from orchestra._graph.wiring import MOVES, SHAPE_READERS, is_heavy
from orchestra._protocol.layers import Exposure
from orchestra._verify.layers import quantisers
from orchestra._verify.layers.quantisers import DYNAMIC, is_quantiser

_CHOOSERS = {"ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "Hardmax"}
_JUMPS = _CHOOSERS | {"Round", "Floor", "Ceil", "Sign", "Mod", "NonZero", "Equal"}
_JUMPS |= {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_BRANCHES = {"If", "Loop", "Scan"}
_PRODUCTS = {"MatMul", "Gemm"}
_QUANTISE_INSIDE = ("NBits", "Bnb4", "QMoE", "QAttention", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


class CannotCutError(Exception):
    """The message says why a model's layers cannot be checked."""


@dataclass(frozen=True, kw_only=True)
class Cut:
    """A tensor that the provider is made to give, and the layer that ends in it."""

    tensor: str
    quantiser: onnx.NodeProto | None
    """The node that rounds it to steps, if one does."""
    nodes: tuple[onnx.NodeProto, ...]
    """Those that work on the way to it, and to no earlier layer."""
    rounded_inputs: dict[str, onnx.NodeProto]
    """The earlier cuts that it reads and that are in steps, each with its quantiser."""
    narrows: bool
    """Whether something on the way to it may round to 8 bits unseen, as a product's kernel may."""
    chooses: bool
    """Whether a choice on the way to it may break a tie either way."""

    @property
    def main_node(self) -> onnx.NodeProto | None:
        """The node that the layer is named by: its last heavy one, or else its last that computes."""
        rounding = [node for node in self.nodes if is_quantiser(node) or is_dequantiser(node)]
        others = [node for node in self.nodes if not any(node is each for each in rounding)]
        heavy = [node for node in others if is_heavy(node)]
        computing = [node for node in others if node.op_type not in MOVES]
        return next(reversed(heavy or computing or others or rounding), None)


@dataclass(kw_only=True)
class Cuts:
    index: GraphIndex
    judged: list[Cut] = field(default_factory=list)
    """In running order."""
    exposed: list[str] = field(default_factory=list)
    """Those, and what is taken from the provider besides: random draws, dynamic scales and zero points."""
    as_integers: dict[str, quantisers.Dequantiser] = field(default_factory=dict)
    """The dequantised cuts for which the provider gives the integers instead."""

    def places(self, tensors: Iterable[str]) -> list[int]:
        """Give the places of the nodes that make these tensors from other exposed ones."""
        index, exposed = self.index, set(self.exposed)
        pending = [index.places[name] for name in tensors]
        found = set(pending)
        while pending:
            for name in index.reads[pending.pop()]:
                place = index.places.get(name)
                if place is not None and place not in found and name not in exposed:
                    found.add(place)
                    pending.append(place)
        return sorted(found)


def find_cuts(index: GraphIndex, outputs: Iterable[str], exposure: Exposure) -> Cuts:
    """Cut at every quantiser of activations or, if there is none, before every heavy node."""
    if any(is_quantiser(node) for graph in subgraphs(index.nodes) for node in graph.node):
        raise CannotCutError("it has quantisers inside a subgraph")
    wanted = [name for name in outputs if name in index.places]
    places = Cuts(index=index).places(wanted)
    nodes = [index.nodes[place] for place in places]
    rounded = _quantised_tensors(index, nodes)
    before_heavy = not rounded
    if exposure == "few":
        rounded = {name: node for name, node in rounded.items() if _is_between_kernels(index, name)}
    kept = {node.output[0] for node in rounded.values()}
    uncut = {place for place in places if _rounds_activations(index, index.nodes[place])}
    uncut -= {index.places[name] for name in kept}
    computed = _computed(index, places)
    draws = [node.output[0] for node in nodes if node.op_type.startswith(_RANDOM)]
    floats = list(wanted)
    for node in nodes:
        if _jumps(node) or (before_heavy and is_heavy(node) and node.op_type not in _BRANCHES):
            # Providers fold a transposition into the product that reads it.
            floats += [
                index.origin(name, frozenset({"Transpose"})) for name in node.input if name in computed
            ]
    judged = {name for name in (*rounded, *floats) if name in index.places} - set(draws)
    ranges = [name for node in rounded.values() if node.op_type == DYNAMIC for name in node.output]
    exposed = sorted({*judged, *draws, *ranges}, key=lambda name: (index.places[name], name))
    cuts = Cuts(index=index, exposed=exposed)
    if exposure == "integers":
        for name in rounded.keys() - index.outputs:
            if dequantiser := quantisers.plain_dequantiser(index, index.producers[name]):
                cuts.as_integers[name] = dequantiser
    narrowed = _after(
        cuts, places, uncut | {place for place in places if _narrows(index, index.nodes[place])}
    )
    chosen = _after(cuts, places, {place for place in places if _chooses(index.nodes[place])})
    owners: dict[int, str] = {}
    for name in filter(judged.__contains__, exposed):
        needed = cuts.places([name])
        reads = sorted({read for place in needed for read in index.reads[place]})
        layer = rounded[name].output[0] if name in rounded else name  # A quantiser may have two readers.
        own = [
            place
            for place in needed
            if owners.setdefault(place, layer) == layer or place == index.places[name]
        ]
        working = tuple(
            index.nodes[place] for place in own if not index.varying.isdisjoint(index.writes[place])
        )
        cuts.judged.append(
            Cut(
                tensor=name,
                quantiser=rounded.get(name),
                nodes=working,
                rounded_inputs={read: rounded[read] for read in reads if read in rounded},
                narrows=name in narrowed,
                chooses=name in chosen,
            )
        )
    return cuts


def _quantised_tensors(index: GraphIndex, nodes: list[onnx.NodeProto]) -> dict[str, onnx.NodeProto]:
    found: dict[str, onnx.NodeProto] = {}
    for node in nodes:
        if not _rounds_activations(index, node):
            continue
        if is_quantiser(node) and not quantisers.has_even_steps(index, node):
            raise CannotCutError("its activations are not quantised to integers of 8 or 16 bits")
        readers = [use.node for use in index.consumers.get(node.output[0], ())]
        undone = all(quantisers.undoes(index, reader, node) for reader in readers)
        if readers and undone and node.output[0] not in index.outputs:
            found |= {reader.output[0]: node for reader in readers if reader.output[0] in index.places}
        else:
            found[node.output[0]] = node
    return found


def _rounds_activations(index: GraphIndex, node: onnx.NodeProto) -> bool:
    return quantisers.rounds(node) and node.output[0] in index.varying


def _is_between_kernels(index: GraphIndex, name: str) -> bool:
    """Tell whether a tensor is one that no provider fuses across, or sums into in place."""
    readers = [use.node for use in index.consumers.get(name, ())]
    return name in index.outputs or (len(readers) == 1 and is_heavy(readers[0]))


def _computed(index: GraphIndex, places: list[int]) -> set[str]:
    """Give the tensors that rounding can move, as opposed to shapes, masks and ids."""
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    found = {value.name for value in index.proto.graph.input if value.type.tensor_type.elem_type in floats}
    found &= index.varying
    for place in places:
        node = index.nodes[place]
        follows = is_heavy(node) or not found.isdisjoint(index.reads[place])
        if follows and node.op_type not in SHAPE_READERS and not _jumps(node):
            found.update(index.varying.intersection(index.writes[place]))
    return found


def _jumps(node: onnx.NodeProto) -> bool:
    """Tell whether the least change of a node's input can change its result by a whole unit."""
    if node.op_type == "Cast":
        return attribute(node, "to") in (
            onnx.TensorProto.INT32,
            onnx.TensorProto.INT64,
            onnx.TensorProto.BOOL,
        )
    return node.op_type in _JUMPS


def _chooses(node: onnx.NodeProto) -> bool:
    return node.op_type in _CHOOSERS or node.op_type.endswith("Classifier")


def _narrows(index: GraphIndex, node: onnx.NodeProto) -> bool:
    if any(word in each.op_type for each in (node, *_inner_nodes(node)) for word in _QUANTISE_INSIDE):
        return True
    if node.op_type not in _PRODUCTS:
        return False
    values, weights = (quantisers.dequantiser_of(index, name) for name in node.input[:2])
    return (
        values is None and weights is not None and index.origin(node.input[1], SAME_VALUES) in index.weights
    )


def _inner_nodes(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    return [inner for graph in subgraphs([node]) for inner in graph.node]


def _after(cuts: Cuts, places: list[int], sources: set[int]) -> set[str]:
    """Give the tensors that come from the nodes at `sources` with no exposed tensor between."""
    found: set[str] = set()
    passed_on: set[str] = set()
    exposed = set(cuts.exposed)
    for place in places:
        follows = cuts.index.nodes[place].op_type not in SHAPE_READERS
        if place in sources or (follows and not passed_on.isdisjoint(cuts.index.reads[place])):
            found.update(cuts.index.writes[place])
            passed_on.update(name for name in cuts.index.writes[place] if name not in exposed)
    return found
