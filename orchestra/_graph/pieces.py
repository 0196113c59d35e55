"""Cutting a model into pieces that are models themselves."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import onnx

from orchestra._graph.index import GraphIndex
from orchestra._graph.walk import all_tensors, subgraphs, weight_names
from orchestra._protocol.tensors import TYPE_NAMES, size_bytes

_WEIGHTS = "weights.bin"
_CHUNK_BYTES = 2**24
_IR_WITH_UNLISTED_WEIGHTS = 4


@dataclass(frozen=True)
class Piece:
    nodes: frozenset[int]
    """By their place in the running order."""
    outputs: tuple[str, ...]


class Cutter:
    """Picks pieces of one model, and builds them."""

    def __init__(self, index: GraphIndex) -> None:
        self.index, self.proto = index, index.proto
        self.weights = weight_names(index.proto)

    def piece(self, outputs: Iterable[str], within: Collection[int] | None = None) -> Piece:
        """The nodes that `outputs` depend on, as far as they lie `within`."""
        wanted = tuple(outputs)
        found: set[int] = set()
        pending = list(wanted)
        while pending:
            place = self.index.places.get(pending.pop())
            if place is not None and place not in found and (within is None or place in within):
                found.add(place)
                pending += self.index.reads[place]
        return Piece(frozenset(found), wanted)

    def downstream(self, node: int) -> set[int]:
        names, found = set(self.index.writes[node]), set()
        for place in range(node + 1, len(self.index.nodes)):
            if not names.isdisjoint(self.index.reads[place]):
                found.add(place)
                names.update(self.index.writes[place])
        return found

    def needs(self, piece: Piece) -> list[str]:
        """What the piece reads and does not make."""
        names = [name for place in sorted(piece.nodes) for name in self.index.reads[place]]
        unique = dict.fromkeys([*names, *piece.outputs])
        return [name for name in unique if self.index.places.get(name) not in piece.nodes]

    def build(
        self,
        piece: Piece,
        declare: Callable[[str], onnx.ValueInfoProto],
        freeze: Callable[[str], onnx.TensorProto | None],
    ) -> onnx.ModelProto:
        """What was constant stays so, since providers compile other code for a constant."""
        whole, needs = self.proto.graph, self.needs(piece)
        cut = [name for name in needs if name not in self.weights]
        frozen = {name: t for name in cut if name in self.index.constants and (t := freeze(name)) is not None}
        kept = self.weights.intersection(needs)
        overridable = kept if self.proto.ir_version >= _IR_WITH_UNLISTED_WEIGHTS else set()
        nodes = [self.index.nodes[place] for place in sorted(piece.nodes)]
        graph = onnx.GraphProto(
            name="piece",
            node=nodes,
            input=[
                *(declare(name) for name in cut if name not in frozen),
                *(value for value in whole.input if value.name in overridable),
            ],
            output=[declare(name) for name in piece.outputs],
            initializer=[*(tensor for tensor in whole.initializer if tensor.name in kept), *frozen.values()],
            sparse_initializer=[sparse for sparse in whole.sparse_initializer if sparse.values.name in kept],
        )
        return onnx.ModelProto(
            ir_version=max(self.proto.ir_version, _IR_WITH_UNLISTED_WEIGHTS),
            producer_name="orchestra",
            opset_import=self.proto.opset_import,
            graph=graph,
            functions=self._functions(nodes),
        )

    def _functions(self, nodes: list[onnx.NodeProto]) -> list[onnx.FunctionProto]:
        """Only those that are called: the piece may be sent to a stranger."""
        inner = [node for graph in subgraphs(nodes) for node in graph.node]
        called = {(node.domain, node.op_type) for node in (*nodes, *inner)}
        direct = [function for function in self.proto.functions if (function.domain, function.name) in called]
        found = [*(each for function in direct for each in self._functions(list(function.node))), *direct]
        return list({(each.domain, each.name, each.overload): each for each in found}.values())


def save(proto: onnx.ModelProto, path: Path, source_folder: Path) -> None:
    """Copy the external weights that it uses beside it, since the runtime reads them from nowhere else."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if external := [t for t in all_tensors(proto) if t.data_location == onnx.TensorProto.EXTERNAL]:
        with path.with_name(_WEIGHTS).open("wb") as target:
            for tensor in external:
                entries = {entry.key: entry.value for entry in tensor.external_data}
                length = int(entries.get("length", 0))
                length = length or size_bytes(TYPE_NAMES[tensor.data_type], tuple(tensor.dims))
                target.write(bytes(-target.tell() % 64))  # Kernels read mapped weights in place.
                del tensor.external_data[:]
                for key, value in (("location", _WEIGHTS), ("offset", target.tell()), ("length", length)):
                    tensor.external_data.add(key=key, value=str(value))
                with (source_folder / entries["location"]).open("rb") as source:
                    source.seek(int(entries.get("offset", 0)))
                    for start in range(0, length, _CHUNK_BYTES):
                        target.write(source.read(min(_CHUNK_BYTES, length - start)))
    path.write_bytes(proto.SerializeToString())
