"""Tensors as files, which is how they travel between processes. Nothing is pickled."""

from __future__ import annotations

import functools
import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SMALL_BYTES = 2**20


class ElementType(NamedTuple):
    number: int
    bits: int
    numpy: str | None


ELEMENT_TYPES = {
    "float": ElementType(1, 32, "float32"),
    "uint8": ElementType(2, 8, "uint8"),
    "int8": ElementType(3, 8, "int8"),
    "uint16": ElementType(4, 16, "uint16"),
    "int16": ElementType(5, 16, "int16"),
    "int32": ElementType(6, 32, "int32"),
    "int64": ElementType(7, 64, "int64"),
    "string": ElementType(8, 64, "object"),
    "bool": ElementType(9, 8, "bool"),
    "float16": ElementType(10, 16, "float16"),
    "double": ElementType(11, 64, "float64"),
    "uint32": ElementType(12, 32, "uint32"),
    "uint64": ElementType(13, 64, "uint64"),
    "complex64": ElementType(14, 64, "complex64"),
    "complex128": ElementType(15, 128, "complex128"),
    "bfloat16": ElementType(16, 16, None),
    "float8e4m3fn": ElementType(17, 8, None),
    "float8e4m3fnuz": ElementType(18, 8, None),
    "float8e5m2": ElementType(19, 8, None),
    "float8e5m2fnuz": ElementType(20, 8, None),
    "uint4": ElementType(21, 4, None),
    "int4": ElementType(22, 4, None),
    "float4e2m1": ElementType(23, 4, None),
    "float8e8m0": ElementType(24, 8, None),
    "uint2": ElementType(25, 2, None),
    "int2": ElementType(26, 2, None),
}
TYPE_NAMES = {element.number: name for name, element in ELEMENT_TYPES.items()}


@dataclass(frozen=True)
class Packed:
    """A tensor of a type that numpy lacks, as the bytes that ONNX would store."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes


Value = NDArray[Any] | Packed | list[Any] | dict[Any, Any] | None
"""A tensor (strings are `object` arrays), a sequence of values, a map, or an empty optional."""


def size_bytes(dtype: str, shape: tuple[int, ...]) -> int:
    return (math.prod(shape) * ELEMENT_TYPES[dtype].bits + 7) // 8


def value_bytes(value: Value) -> int:
    if isinstance(value, list):
        return sum(map(value_bytes, value))
    if isinstance(value, Packed):
        return len(value.data)
    return value.nbytes if isinstance(value, np.ndarray) else 0


def from_bytes(dtype: str, shape: tuple[int, ...], data: bytes) -> NDArray[Any] | Packed:
    numpy_type = ELEMENT_TYPES[dtype].numpy
    if numpy_type is None:
        return Packed(dtype, shape, data)
    return np.frombuffer(data, numpy_type).reshape(shape).copy()


def to_bytes(value: NDArray[Any] | Packed) -> bytes:
    return value.data if isinstance(value, Packed) else value.tobytes()


def save(path: str | Path, values: Mapping[str, Value]) -> None:
    with open(path, "wb") as file:  # noqa: PTH123 - making a Path costs as much as opening it.
        file.writelines(_chunks(values))


def digest(values: Mapping[str, Value]) -> str:
    hashed = hashlib.sha256()
    for chunk in _chunks(values):
        hashed.update(chunk)
    return hashed.hexdigest()[:32]


def changed(now: Mapping[str, Value], before: Mapping[str, Value]) -> set[str]:
    """Name the values that are not the same bit for bit."""
    return {name for name in now if not _identical(now[name], before[name])}


def _identical(first: Value, second: Value) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and _is_small(first):
        return (first.dtype, first.shape, first.tobytes()) == (second.dtype, second.shape, second.tobytes())
    return digest({"": first}) == digest({"": second})


def _is_small(array: NDArray[Any]) -> bool:
    """Say whether a copy of its bytes costs less than a digest."""
    return array.nbytes <= _SMALL_BYTES and not array.dtype.hasobject


def save_by_content(folder: Path, values: Mapping[str, Value]) -> Path:
    """Equal values get one file, so they need comparing only once."""
    path = folder / digest(values)
    if not path.exists():
        save(path, values)
    return path


def _chunks(values: Mapping[str, Value]) -> Iterator[bytes | memoryview]:
    """One line of JSON that describes the values, then their bytes."""
    blobs: list[bytes | NDArray[Any]] = []
    yield json.dumps({name: _describe(value, blobs) for name, value in values.items()}).encode() + b"\n"
    for blob in blobs:
        yield blob if isinstance(blob, bytes) else blob.reshape(-1).view(np.uint8).data


def load(path: str | Path) -> dict[str, Value]:
    with open(path, "rb") as file:  # noqa: PTH123
        return {name: _read(entry, file) for name, entry in json.loads(file.readline()).items()}


def names(path: str | Path) -> tuple[str, ...]:
    """Give the names in a file, without reading their values."""
    with open(path, "rb") as file:  # noqa: PTH123
        return tuple(json.loads(file.readline()))


def _describe(value: Value, blobs: list[bytes | NDArray[Any]]) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return {"sequence": [_describe(item, blobs) for item in value]}
    if isinstance(value, dict):
        return {"map": list(value.items())}
    if isinstance(value, Packed):
        blobs.append(value.data)
        return {"packed": value.dtype, "shape": value.shape}
    if value.dtype.kind in "OUS":
        texts = [item.decode() if isinstance(item, bytes) else item for item in value.flat]
        return {"strings": texts, "shape": value.shape}
    # The runtime silently misreads an array in another byte order or memory layout.
    native = value.astype(value.dtype.newbyteorder("="), order="C", copy=False)
    blobs.append(native)
    return {"array": _type_name(native.dtype), "shape": native.shape}


@functools.cache
def _type_name(dtype: np.dtype[Any]) -> str:
    return dtype.name  # numpy works it out anew each time, in Python.


def _read(entry: Any, file: BufferedReader) -> Value:
    if entry is None:
        return None
    if "sequence" in entry:
        return [_read(item, file) for item in entry["sequence"]]
    if "map" in entry:
        return dict(entry["map"])
    shape = tuple(entry["shape"])
    if "packed" in entry:
        return Packed(entry["packed"], shape, file.read(size_bytes(entry["packed"], shape)))
    if "strings" in entry:
        return np.array(entry["strings"], dtype=object).reshape(shape)
    array = np.empty(shape, entry["array"])
    if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
        raise ValueError(f"{file.name} is cut short")
    return array
