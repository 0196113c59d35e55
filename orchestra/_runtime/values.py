"""Between Orchestra's values and the runtime's."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import onnxruntime as ort

from orchestra._protocol.tensors import ELEMENT_TYPES, TYPE_NAMES, Packed, Value, from_bytes, size_bytes
from orchestra.plugin import Tensor

_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|cpp|h):\d+ [^\n]*?\)(?: const)? (?=\[|\w)"
)
_LONGEST_MESSAGE = 4000


def error_text(error: BaseException) -> str:
    """The runtime's message, without its status prefix and C++ locations."""
    text = " ".join(_NOISE.sub("", str(error)).split()) or type(error).__name__
    half = _LONGEST_MESSAGE // 2  # The cause tends to come last.
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]} … {text[-half:]}"


def error_hint(error: BaseException) -> str:
    if "is not a registered function/op" in str(error):
        return "If it comes from a library, such as onnxruntime-extensions, set custom_ops to its path."
    return ""


def live_tensors(session: Any, role: Literal["input", "output"]) -> list[Tensor]:
    """The session's inputs or outputs, which reflect its fixed dimensions."""
    kinds: dict[str, Any] = {"seq": "sequence", "map": "map", "sparse_tensor": "sparse"}
    tensors = []
    for argument in session.get_inputs() if role == "input" else session.get_outputs():
        words = re.findall(r"\w+", argument.type)
        optional = words[0] == "optional"
        kind = kinds.get(words[optional], "tensor")
        shape = tuple(argument.shape) if kind == "tensor" else None
        tensors.append(
            Tensor(name=argument.name, role=role, dtype=words[-1], shape=shape, kind=kind, optional=optional)
        )
    return tensors


def host_value(dtype: str, shape: tuple[int, ...], data: bytes = b"") -> Any:
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(shape), ELEMENT_TYPES[dtype].number)
    if data:
        ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def read_host_value(value: Any) -> Value:
    """Goes by address, since `numpy()` raises for the types that numpy lacks."""
    dtype, shape = TYPE_NAMES[value.element_type()], tuple(value.shape())
    size = size_bytes(dtype, shape)
    data = bytes((ctypes.c_char * size).from_address(value.data_ptr())) if size else b""
    return from_bytes(dtype, shape, data)


def runtime_feed(feed: Mapping[str, Value]) -> dict[str, Any]:
    """What `run` takes. An empty optional is left out."""
    return {
        name: host_value(value.dtype, value.shape, value.data) if isinstance(value, Packed) else value
        for name, value in feed.items()
        if value is not None
    }


def run_unbound(session: Any, feed: Mapping[str, Value], run_options: Any = None) -> dict[str, Value]:
    """One request, with every output allocated by the runtime in host memory."""
    outputs = live_tensors(session, "output")
    names = [tensor.name for tensor in outputs]
    inputs = runtime_feed(feed)
    if all(t.bindable for t in outputs) and any(
        ELEMENT_TYPES[tensor.dtype].numpy is None for tensor in outputs
    ):
        values = {
            name: ort.OrtValue.ortvalue_from_numpy(value) if isinstance(value, np.ndarray) else value
            for name, value in inputs.items()
        }
        answers = [
            read_host_value(value) for value in session.run_with_ort_values(names, values, run_options)
        ]
    else:
        answers = session.run(names, inputs, run_options)
    return dict(zip(names, answers, strict=True))
