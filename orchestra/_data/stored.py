"""One real input, or recorded output, in a file. Nothing is unpickled."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any, TypeVar

import numpy as np

from orchestra._base.files import require_regular
from orchestra._base.findings import FindingsError, refusal, suggest
from orchestra._data import polygraphy, raw
from orchestra._data.convert import empty_message, from_message, from_numpy, numpy_type, type_name
from orchestra._graph.model import Model
from orchestra._graph.walk import all_graphs, all_nodes
from orchestra._protocol.tensors import ELEMENT_TYPES, Value, from_bytes
from orchestra.plugin import Tensor

T = TypeVar("T")

_SUFFIXES = (".npy", ".npz", ".pb", ".json", *raw.SUFFIXES)
_MOST_STRINGS = 1_000_000
_MOST_KEPT_BYTES = 2**14
_STRING_BYTES = 256
"""What each string costs on its way to the worker, beside its text."""


@dataclass(frozen=True, kw_only=True)
class StoredValue:
    """One value in a file."""

    path: Path
    key: str
    """The config key that named the file."""
    member: str = ""
    """Its entry in an `.npz` file."""
    item: int | None = None
    """Its place along the entry's first axis, when the entry is a list."""
    content: bytes | None = field(default=None, repr=False)
    """The `.npy` file, when that was inside the JSON at `path`, or was made from a sample."""
    shape: tuple[int, ...] | None = None
    """None for anything but a tensor."""
    size_bytes: int = 0
    message: Any = field(default=None, repr=False, compare=False)
    """What a small `.pb` file holds, which spares reading it again."""
    repeated: bool = False
    """Whether the file holds one element, which is repeated to fill `shape`."""


def open_file(
    model: Model,
    tensor: Tensor,
    path: Path,
    shape: tuple[int, ...] | None = None,
    dims: Mapping[str, int] = MappingProxyType({}),
) -> StoredValue:
    """Check the file that `inputs.NAME.file` names. `shape` and `dims` are for a raw file."""
    stored = StoredValue(path=path, key=f"inputs.{tensor.name}.file", shape=shape)
    if path.suffix.lower() == ".npz":
        stored = replace(stored, member=_pick(model, members(path, stored.key), tensor, stored))
    elif path.suffix.lower() == ".json":
        with reading(path, stored.key):
            first, *others = polygraphy.read_feeds(path, stored.key)
        if others:
            message = f"{path} holds {len(others) + 1:,} sets of inputs"
            raise refusal("data_names", message, key=stored.key, hint="Give it as data.")
        stored = replace(stored, content=_pick(model, first, tensor, stored))
    stored = inspect(model, tensor, stored, dims)
    if shape not in (None, stored.shape):
        message = f"is {list(shape or ())}, but {path} has the shape {list(stored.shape or ())}"
        raise refusal(
            "conflict", message, key=f"inputs.{tensor.name}.shape", hint="Only a raw file needs one."
        )
    return stored


def _pick(model: Model, held: Mapping[str, T], tensor: Tensor, stored: StoredValue) -> T:
    """Give the array of the input's name, or else the only one, unless that is named after an output."""
    holds_output = any(output.name in held for output in model.info.outputs)
    if tensor.name not in held and (len(held) != 1 or holds_output):
        message = f'{stored.path} has no array named "{tensor.name}"'
        raise refusal("data_names", message, key=stored.key, hint=suggest(tensor.name, held))
    return held.get(tensor.name, next(iter(held.values())))


def load(model: Model, tensor: Tensor, stored: StoredValue) -> Value:
    suffix = stored.path.suffix.lower() if stored.content is None else ".npy"
    in_memory = stored.content is not None or stored.message is not None
    with (explained if in_memory else reading)(stored.path, stored.key):
        if suffix in raw.SUFFIXES:
            return from_bytes(tensor.dtype, stored.shape or (), stored.path.read_bytes())
        if suffix == ".pb":
            value = _retype(_read_message(model, tensor, stored, stored.message), tensor)
            if stored.repeated and isinstance(value, np.ndarray):
                value = np.resize(value, stored.shape or ())
            return from_numpy(value)
        with open_array(stored) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return from_numpy(_retype(array if stored.item is None else array[stored.item, ...], tensor))


def inspect(
    model: Model, tensor: Tensor, stored: StoredValue, dims: Mapping[str, int], message: Any = None
) -> StoredValue:
    """Check the type, and note the shape and size. `message` is a `.pb` file's, if it is read already."""
    suffix = stored.path.suffix.lower()
    check_format(stored.path, stored.key)
    shape: tuple[int, ...] | None
    with reading(stored.path, stored.key):
        size_bytes = stored.path.stat().st_size
        if suffix in raw.SUFFIXES:
            shape = raw.raw_shape(stored.path, tensor, stored.key, stored.shape, dims)
            return replace(stored, shape=shape, size_bytes=size_bytes)
        if suffix == ".pb":
            value = _read_message(model, tensor, stored, message)
            items: Sequence[Any] = value if isinstance(value, list) else [value]
            dtypes = {item.dtype for item in items if isinstance(item, np.ndarray)}
            shape = value.shape if isinstance(value, np.ndarray) else None
            count = sum(item.size for item in items if isinstance(item, np.ndarray))
        else:
            shape, dtype = read_header(tensor, stored)
            shape = shape if stored.item is None else shape[1:]
            count = math.prod(shape)
            dtypes, size_bytes = {dtype}, count * dtype.itemsize
    for dtype in dtypes:
        if tensor.dtype not in (type_name(dtype), "undefined") and not _holds_bits(dtype, tensor):
            problem = f'{stored.path} holds {type_name(dtype)} for "{tensor.name}", not {tensor.dtype}'
            hint = f"Convert it with array.astype({numpy_type(tensor.dtype).name!r})."
            raise refusal("data_type", problem, key=stored.key, hint="" if tensor.dtype == "string" else hint)
    if "string" in map(type_name, dtypes):
        if count > _MOST_STRINGS:
            problem = f"{stored.path} holds {count:,} strings, and the limit is {_MOST_STRINGS:,}"
            raise refusal("data_too_large", problem, key=stored.key)
        size_bytes += count * _STRING_BYTES
    if suffix == ".pb" and shape == (1,) and tensor.shape != shape and _gives_only_a_type(model, tensor):
        full = tuple(size for size in tensor.shape or () if isinstance(size, int))
        return replace(stored, shape=full, size_bytes=size_bytes * math.prod(full), repeated=True)
    kept = message if size_bytes <= _MOST_KEPT_BYTES else None
    return replace(stored, shape=shape, size_bytes=size_bytes, message=kept)


def check_format(path: Path, key: str) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        problem = f"cannot read {path}: expected a .npy, .npz, .pb, .json or raw .bin file"
        if key == "data":
            problem += ", or pictures, sound, or text in a .txt, .csv, .tsv or .jsonl"
        hint = "Save arrays with numpy.save or numpy.savez, and a spreadsheet as CSV."
        raise refusal("data_format", problem, key=key, hint=hint)


def _gives_only_a_type(model: Model, tensor: Tensor) -> bool:
    """Test cases record a single element for such an input, whatever shape the model declares."""
    if model.proto is None or tensor.role != "input" or not tensor.static:
        return False
    read = {value.name for graph in all_graphs(model.proto) for value in graph.output}
    for node in all_nodes(model.proto):
        read.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return tensor.name not in read


def read_header(tensor: Tensor, stored: StoredValue) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if tensor.kind != "tensor":
        message = f'{stored.path} holds an array for "{tensor.name}", but the model has a {tensor.kind}'
        raise refusal("data_type", message, key=stored.key, hint="Give it as a .pb file.")
    with open_array(stored) as file:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
        end = file.tell() + math.prod(shape) * dtype.itemsize
    if dtype.hasobject:
        message = f'{stored.path} holds pickled Python objects for "{tensor.name}", which are never loaded'
        raise refusal(
            "data_pickled", message, key=stored.key, hint="Save plain numbers, or text with dtype=str."
        )
    if (size := _array_bytes(stored)) < end:
        message = f"{stored.path} is truncated: it has {size:,} of {end:,} bytes"
        raise refusal("data_unreadable", message, key=stored.key, hint="Save or copy it again.")
    if size > end:
        message = f"{stored.path} has {size - end:,} more bytes after its first array"
        hint = "numpy.save on an open file adds an array each time. Save each to a file of its own."
        raise refusal("data_unused", message, key=stored.key, hint=hint)
    return shape, dtype


def _array_bytes(stored: StoredValue) -> int:
    if stored.member:
        with zipfile.ZipFile(stored.path) as archive:
            return archive.getinfo(stored.member).file_size
    return stored.path.stat().st_size if stored.content is None else len(stored.content)


def _read_message(model: Model, tensor: Tensor, stored: StoredValue, message: Any = None) -> Value:
    if message is None:
        message = empty_message(model.types[tensor.name])
        message.ParseFromString(stored.path.read_bytes())
    return from_message(message, stored.path.parent)


def _holds_bits(dtype: np.dtype[Any], tensor: Tensor) -> bool:
    """numpy saves the types that it lacks as raw bytes, and ONNX's older cases hold bfloat16 as uint16."""
    element = ELEMENT_TYPES.get(tensor.dtype)
    if element is None or element.numpy is not None:
        return False
    raw = dtype.name.startswith("void") or (dtype.kind == "u" and tensor.dtype == "bfloat16")
    return raw and dtype.itemsize == numpy_type(tensor.dtype).itemsize


def _retype(value: Value, tensor: Tensor) -> Value:
    if isinstance(value, list):
        return [_retype(item, tensor) for item in value]
    if isinstance(value, np.ndarray) and _holds_bits(value.dtype, tensor):
        return value.astype(value.dtype.newbyteorder("="), order="C").view(numpy_type(tensor.dtype))
    return value


def members(path: Path, key: str) -> dict[str, str]:
    with reading(path, key), zipfile.ZipFile(path) as archive:
        listed = archive.namelist()
    found = {member.removesuffix(".npy"): member for member in listed}
    if len(found) < len(listed):
        message = f"{path} holds several arrays of one name"
        raise refusal("data_unused", message, key=key, hint="Save each set to a file of its own.")
    return found


@contextmanager
def open_array(stored: StoredValue) -> Iterator[IO[bytes]]:
    if stored.content is not None:
        yield io.BytesIO(stored.content)
    elif stored.member:
        with zipfile.ZipFile(stored.path) as archive, archive.open(stored.member) as member:
            yield member
    else:
        with stored.path.open("rb") as file:
            yield file


@contextmanager
def reading(file: Path, key: str) -> Iterator[None]:
    with explained(file, key):
        require_regular(file)
        yield


@contextmanager
def explained(path: Path, key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        hint = "Paths in a config are relative to the config."
        raise refusal("data_missing", f"{path} does not exist", key=key, hint=hint) from error
    except OSError as error:
        raise refusal("data_unreadable", f"cannot read {path}: {error.strerror or error}", key=key) from error
    except UnicodeDecodeError as error:
        message = f"{path} holds a string that is not UTF-8: {error.object[:40]!r}"
        hint = "ONNX's strings are UTF-8. Decode them from their own encoding, and save them as text."
        raise refusal("data_unreadable", message, key=key, hint=hint) from error
    except (FindingsError, MemoryError):
        raise
    except Exception as error:  # numpy, zipfile and protobuf raise a dozen kinds between them.
        message = f"{path} is damaged, or is not a plain {path.suffix} file: {error}"
        raise refusal("data_unreadable", message, key=key, hint="Save it again.") from error
