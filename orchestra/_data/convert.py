"""Values as numpy arrays and as ONNX's test data files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from orchestra._graph.walk import fed_inputs
from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES, Packed, Value
from orchestra.plugin import ModelInfo

ValueProto = onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto | onnx.MapProto


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(ELEMENT_TYPES[dtype].number))


def type_name(dtype: np.dtype[Any]) -> str:
    """ONNX's name for a numpy type, or numpy's own where ONNX has none."""
    if dtype.kind in "OUS":
        return "string"
    try:
        return TYPE_NAMES[
            helper.np_dtype_to_tensor_dtype(dtype if dtype.isnative else dtype.newbyteorder("="))
        ]
    except (KeyError, ValueError, TypeError):
        return str(dtype)


def to_numpy(value: Value) -> Value:
    if isinstance(value, list):
        return [to_numpy(item) for item in value]
    if isinstance(value, Packed):
        number = ELEMENT_TYPES[value.dtype].number
        return numpy_helper.to_array(
            onnx.TensorProto(data_type=number, dims=value.shape, raw_data=value.data)
        )
    return value


def from_numpy(array: Value) -> Value:
    """Give an array the form that the runtime reads: native byte order, C layout, packed bits."""
    if isinstance(array, list):
        return [from_numpy(item) for item in array]
    if not isinstance(array, np.ndarray | np.generic):
        return array
    dtype = type_name(array.dtype)
    if dtype == "string":
        texts = [text.decode() if isinstance(text, bytes) else str(text) for text in array.flat]
        return np.array(texts, dtype=object).reshape(array.shape)
    plain = np.asarray(array, dtype=numpy_type(dtype), order="C")
    if ELEMENT_TYPES[dtype].numpy is None:
        return Packed(dtype, plain.shape, numpy_helper.from_array(plain).raw_data)
    return plain


def signature(model: ModelInfo) -> onnx.ModelProto:
    """Just the names of the inputs and outputs, for a model that is not in ONNX's format."""
    inputs, outputs = (
        [onnx.ValueInfoProto(name=t.name) for t in side] for side in (model.inputs, model.outputs)
    )
    return onnx.ModelProto(graph=onnx.GraphProto(input=inputs, output=outputs))


def write_data_set(
    folder: str | Path,
    model_proto: onnx.ModelProto,
    inputs: Mapping[str, Value],
    outputs: Mapping[str, Value],
) -> None:
    """Write `input_K.pb` and `output_K.pb`, numbered in the model's order."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    sides = (("input", fed_inputs(model_proto), inputs), ("output", list(model_proto.graph.output), outputs))
    for role, declared, values in sides:
        for index, entry in enumerate(declared):
            if entry.name in values:
                with (folder / f"{role}_{index}.pb").open("wb") as file:
                    file.writelines(_serialised(values[entry.name], entry))


def _serialised(value: Value, entry: onnx.ValueInfoProto) -> list[bytes | memoryview]:
    """Give a tensor of numbers as a head and its own bytes, since protobuf would copy them three times."""
    if (
        not isinstance(value, np.ndarray)
        or value.dtype.kind not in "fiu"
        or entry.type.HasField("optional_type")
    ):
        message = _to_message(value, entry.type)
        message.name = entry.name
        return [message.SerializeToString()]
    number = ELEMENT_TYPES[type_name(value.dtype)].number
    head = onnx.TensorProto(
        name=entry.name, dims=value.shape, data_type=number, raw_data=b""
    ).SerializeToString()
    # `raw_data` comes last and ends with its length, a varint. That is borrowed from a field of one number.
    length = onnx.ModelProto(ir_version=value.nbytes).SerializeToString()[1:]
    little = value.astype(value.dtype.newbyteorder("<"), order="C", copy=False)
    return [head[:-1], length, little.reshape(-1).view(np.uint8).data]


def empty_message(declared: onnx.TypeProto) -> ValueProto:
    """A `.pb` file does not say what it holds, so the model's type decides."""
    if declared.HasField("sequence_type"):
        return onnx.SequenceProto()
    if declared.HasField("optional_type"):
        return onnx.OptionalProto()
    return onnx.MapProto() if declared.HasField("map_type") else onnx.TensorProto()


def from_message(message: ValueProto, folder: Path) -> Value:
    """The value in a message, with every tensor as a numpy array."""
    if isinstance(message, onnx.TensorProto):
        if message.data_type == onnx.TensorProto.STRING:
            # ONNX's own reader first pads every string to the length of the longest.
            return np.array([text.decode() for text in message.string_data], object).reshape(message.dims)
        return numpy_helper.to_array(message, str(folder))
    if isinstance(message, onnx.SequenceProto):
        items: list[ValueProto] = [*message.tensor_values, *message.sequence_values, *message.map_values]
        return [from_message(item, folder) for item in items]
    if isinstance(message, onnx.MapProto):
        keys = [*message.keys, *(key.decode() for key in message.string_keys)]
        values = [numpy_helper.to_array(item).item() for item in message.values.tensor_values]
        return dict(zip(keys, values, strict=True))
    held = [value for field, value in message.ListFields() if field.name.endswith("_value")]
    return from_message(held[0], folder) if held else None


def _to_message(value: Value, declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        if value is None:
            return onnx.OptionalProto()
        held = _to_message(value, declared.optional_type.elem_type)
        kind = _kind(value)
        return onnx.OptionalProto(
            elem_type=getattr(onnx.OptionalProto, kind.upper()), **{f"{kind}_value": held}
        )
    if isinstance(value, list):
        kind = _kind(value[0]) if value else "tensor"
        items: Any = [_to_message(item, declared.sequence_type.elem_type) for item in value]
        return onnx.SequenceProto(
            elem_type=getattr(onnx.SequenceProto, kind.upper()), **{f"{kind}_values": items}
        )
    if isinstance(value, dict):
        dtype = numpy_type(TYPE_NAMES.get(declared.map_type.value_type.tensor_type.elem_type, "float"))
        values = _to_message([np.array(item, dtype) for item in value.values()], onnx.TypeProto())
        key_type = declared.map_type.key_type
        if key_type == onnx.TensorProto.STRING:
            return onnx.MapProto(
                key_type=key_type, string_keys=[key.encode() for key in value], values=values
            )
        return onnx.MapProto(key_type=key_type, keys=list(value), values=values)
    array: NDArray[Any] = np.asarray(to_numpy(from_numpy(value)))
    return numpy_helper.from_array(array)


def _kind(value: Value) -> str:
    return "sequence" if isinstance(value, list) else "map" if isinstance(value, dict) else "tensor"
