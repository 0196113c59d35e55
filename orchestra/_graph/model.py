"""What a model file says of itself."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import onnx

from orchestra._base.digests import FileVersion, file_digest, file_stamp
from orchestra._base.findings import refusal
from orchestra._graph import files
from orchestra._graph.index import GraphIndex, inlined
from orchestra._graph.precision import float_precision, has_quantised_nodes, is_small_float
from orchestra._graph.walk import all_graphs, all_nodes, all_tensors, attribute, declared_shape, fed_inputs
from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES
from orchestra.plugin import ContextNode, ModelInfo, Precision, Tensor

_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


@dataclass(frozen=True, kw_only=True)
class Model:
    info: ModelInfo
    proto: onnx.ModelProto | None
    """Without its external weights. None for a model in ORT's own format."""
    types: Mapping[str, onnx.TypeProto]
    """The full type of each input and output."""
    files: tuple[Path, ...]
    version: FileVersion
    """That of its own file, as it was read."""
    precision: Precision
    """The coarsest of its tensors'."""
    float_precision: Precision = "fp32"
    """The coarsest of those that are not quantised."""
    random_ops: tuple[str, ...] = ()

    @cached_property
    def index(self) -> GraphIndex | None:
        """The graph's index, with calls of local functions replaced by their bodies."""
        return None if self.proto is None else GraphIndex(inlined(self.proto))

    @cached_property
    def index_as_written(self) -> GraphIndex | None:
        """The index in which a call of a local function stays one node, as the user knows it."""
        if self.proto is not None and self.proto.functions:
            return GraphIndex(self.proto)
        return self.index


def read_model(path: str | Path) -> Model:
    path = Path(path).absolute()
    files.check_file(path)
    if files.is_ort_format(path):
        return _read_ort_format(path)
    try:
        return _read_onnx_format(path)
    except (ValueError, TypeError, AttributeError, IndexError) as error:  # A field holds what it must not.
        message = f"{path} is damaged: {error}"
        raise refusal("model_truncated", message, key="model", hint="Export or download it again.") from error


def _read_onnx_format(path: Path) -> Model:
    stamp, content = file_stamp(path), path.read_bytes()
    version, proto = FileVersion(stamp, hashlib.sha256(content).hexdigest()), files.parse(path, content)
    del content
    nodes = all_nodes(proto)
    files.check_names(path, proto, nodes)
    inputs, outputs = fed_inputs(proto), list(proto.graph.output)
    operators = Counter(node.op_type for node in nodes)
    info = ModelInfo(
        path=str(path),
        weight_files=tuple(map(str, files.weight_files(path, proto))),
        inputs=tuple(_describe(value, "input") for value in inputs),
        outputs=tuple(_describe(value, "output") for value in outputs),
        operators=dict(operators),
        opset=next((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), None),
        contexts=tuple(_context(node, path) for node in nodes if node.op_type == "EPContext"),
    )
    numbers = {tensor.data_type for tensor in all_tensors(proto)}
    numbers |= {attribute(node, "to") for node in nodes if node.op_type == "Cast"}
    dtypes = {TYPE_NAMES.get(number, "") for number in numbers}
    dtypes |= {tensor.dtype for tensor in (*info.inputs, *info.outputs)}
    floats, small_floats = float_precision(dtypes), any(map(is_small_float, dtypes))
    return Model(
        info=info,
        proto=proto,
        types={value.name: value.type for value in (*outputs, *inputs)},
        files=(path, *map(Path, info.weight_files)),
        version=version,
        precision="quantised" if small_floats or has_quantised_nodes(proto, nodes) else floats,
        float_precision=floats,
        random_ops=_random_ops(proto, nodes),
    )


def _describe(value: onnx.ValueInfoProto, role: Literal["input", "output"]) -> Tensor:
    optional = value.type.HasField("optional_type")
    inner = value.type.optional_type.elem_type if optional else value.type
    kinds: dict[str | None, Literal["tensor", "sequence", "map", "sparse"]] = {
        "sequence_type": "sequence",
        "map_type": "map",
        "sparse_tensor_type": "sparse",
    }
    kind = kinds.get(inner.WhichOneof("value"), "tensor")
    while inner.WhichOneof("value") in ("sequence_type", "map_type"):
        inner = inner.map_type.value_type if inner.HasField("map_type") else inner.sequence_type.elem_type
    dtype = TYPE_NAMES.get(inner.tensor_type.elem_type or inner.sparse_tensor_type.elem_type, "undefined")
    shape = declared_shape(inner)
    return Tensor(name=value.name, role=role, dtype=dtype, shape=shape, kind=kind, optional=optional)


def _context(node: onnx.NodeProto, path: Path) -> ContextNode:
    def text(name: str) -> str:
        return str(attribute(node, name, b"").decode(errors="surrogateescape"))

    # `main_context` does not tell: some providers give 0 to nodes that each have a file of their own.
    location = text("ep_cache_context") if attribute(node, "embed_mode", 1) == 0 else ""
    if not location:
        return ContextNode(source=text("source"), binary=None)
    files.check_inside(path, path.parent / location)
    return ContextNode(source=text("source"), binary=str(path.parent / location))


def _random_ops(proto: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> tuple[str, ...]:
    found = {node.op_type for node in nodes} & _RANDOM
    modes = {node.input[2] for node in nodes if node.op_type == "Dropout" and len(node.input) > 2} - {""}
    if modes:
        constants = {tensor.name: tensor for graph in all_graphs(proto) for tensor in graph.initializer}
        constants |= {
            node.output[0]: attribute(node, "value") for node in nodes if node.op_type == "Constant"
        }
        for mode in (constants.get(name) for name in modes):
            if mode is None or any(mode.raw_data) or any(mode.int32_data):
                found.add("Dropout")
    return tuple(sorted(found))


def _read_ort_format(path: Path) -> Model:
    import onnxruntime

    import orchestra._runtime  # noqa: F401 - it turns telemetry off

    version = FileVersion(file_stamp(path), file_digest(path))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # The runtime's exceptions share no narrower base.
        message = f"{path} is truncated, or is not a model in ONNX Runtime's format: {error}"
        raise refusal("model_not_onnx", message, key="model", hint="Convert or download it again.") from error
    inputs, outputs = (
        [onnx.helper.make_value_info(arg.name, parse_type(arg.type, arg.shape)) for arg in args]
        for args in (session.get_inputs(), session.get_outputs())
    )
    info = ModelInfo(
        path=str(path),
        inputs=tuple(_describe(value, "input") for value in inputs),
        outputs=tuple(_describe(value, "output") for value in outputs),
    )
    types = {value.name: value.type for value in (*outputs, *inputs)}
    dtypes = {tensor.dtype for tensor in (*info.inputs, *info.outputs)}
    precision = "quantised" if any(map(is_small_float, dtypes)) else float_precision(dtypes)
    return Model(info=info, proto=None, types=types, files=(path,), version=version, precision=precision)


def parse_type(text: str, shape: Sequence[Any] | None) -> onnx.TypeProto:
    """Read the runtime's spelling of a type, such as `seq(map(int64,tensor(float)))`."""
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "seq":
        return onnx.helper.make_sequence_type_proto(parse_type(inner, None))
    if kind == "optional":
        return onnx.helper.make_optional_type_proto(parse_type(inner, shape))
    if kind == "map":
        key, _, value = inner.partition(",")
        return onnx.helper.make_map_type_proto(ELEMENT_TYPES[key].number, parse_type(value.strip(), ()))
    element = ELEMENT_TYPES.get((inner or kind).lower())
    return onnx.helper.make_tensor_type_proto(element.number if element else 0, shape)
