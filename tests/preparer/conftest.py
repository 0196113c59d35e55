import itertools

import onnx
import pytest

from guessing import weights
from orchestra._graph.model import read_model


@pytest.fixture
def model_of(tmp_path, monkeypatch):
    """Reads a model from a graph in ONNX's text format."""
    monkeypatch.setenv("ORCHESTRA_CACHE_DIR", str(tmp_path / "cache"))
    numbers = itertools.count()

    def build(graph, **arrays):
        header = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>'
        path = tmp_path / f"model{next(numbers)}.onnx"
        proto = onnx.parser.parse_model(header + graph)
        proto.graph.initializer.extend(weights(**arrays))
        onnx.save(proto, path)
        return read_model(path)

    return build


@pytest.fixture
def relu(model_of):
    return model_of("g (float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
