"""What the reference's rewritten copies of a model share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from orchestra._graph.element_types import default_opset
from orchestra._graph.model import Model
from orchestra._reference.session import reference_session

FLOAT = onnx.TensorProto.FLOAT
PREFIX = "orchestra_twin/"
OPSET_WITH_WHERE = 9


class ModelCopy:
    """A copy of a model, whose graphs are given new lists of nodes."""

    def __init__(self, model: Model) -> None:
        assert model.index is not None
        self.proto = onnx.ModelProto()
        self.proto.CopyFrom(model.index.proto)
        self.opset = default_opset(self.proto) or OPSET_WITH_WHERE
        if default_opset(self.proto) is None:
            self.proto.opset_import.append(helper.make_opsetid("", self.opset))
        self._folder = Path(model.info.path).parent
        self._count = 0

    def add(self, nodes: list[onnx.NodeProto], operator: str, *inputs: str, **attributes: Any) -> str:
        """Append a node, and give the name of its output."""
        self._count += 1
        nodes.append(helper.make_node(operator, inputs, [f"{PREFIX}{self._count}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(self, nodes: list[onnx.NodeProto], value: float) -> str:
        return self.add(nodes, "Constant", value=onnx.numpy_helper.from_array(np.array(value, np.float32)))

    def session(
        self,
        custom_ops: str | None,
        settings: Iterable[str],
        exposed: Iterable[str] = (),
        *,
        for_many_samples: bool = False,
    ) -> Any:
        """`settings` are scalar inputs to add, and `exposed` outputs. Raises what the runtime does."""
        graph = self.proto.graph
        graph.input.extend(helper.make_tensor_value_info(name, FLOAT, []) for name in settings)
        given = {value.name for value in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=n) for n in dict.fromkeys(exposed) if n not in given)
        return reference_session(
            self.proto.SerializeToString(), custom_ops, self._folder, for_many_samples=for_many_samples
        )


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    del graph.node[:]
    graph.node.extend(nodes)
