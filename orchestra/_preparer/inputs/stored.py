"""Real inputs and recorded outputs in `.npy`, `.npz` and `.pb` files. Nothing is unpickled."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx.checker import ValidationError

from orchestra._base.files import require_regular
from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._preparer.inputs.convert import empty_message, from_message, from_numpy, numpy_type, type_name
from orchestra._preparer.model.graph import Model
from orchestra._preparer.model.walk import all_graphs, all_nodes
from orchestra._protocol.tensors import ELEMENT_TYPES, Value
from orchestra.plugin import Finding, Tensor

_PB_NAME = re.compile(r"(input|output)_?(\d+)\.pb")
_SUFFIXES = (".npy", ".npz", ".pb")
_DAMAGE = (
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    DecodeError,
    ValidationError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True, kw_only=True)
class Stored:
    """One value in a file."""

    path: Path
    key: str
    """The config key that named the file."""
    member: str = ""
    """Its entry in an `.npz` file."""
    shape: tuple[int, ...] | None = None
    """None for anything but a tensor."""
    size_bytes: int = 0
    repeated: bool = False
    """Whether the file holds one element, which is repeated to fill `shape`."""


@dataclass(frozen=True)
class DataSet:
    inputs: Mapping[str, Stored]
    outputs: Mapping[str, Stored]


def find_sets(entry: Path) -> list[Path]:
    """The sets of inputs that one `data` entry stands for."""
    with _explained(entry, "data"):
        if not entry.is_dir():
            require_regular(entry)
            return [entry]
    children = _children(entry)
    if any(_PB_NAME.fullmatch(child.name.lower()) for child in children):
        return [entry]
    folders = [child for child in children if child.name.startswith("test_data_set") and child.is_dir()]
    found = folders or [child for child in children if child.suffix.lower() in (".npz", ".npy")]
    if not found:
        names = ", ".join(child.name for child in children[:8]) or "nothing"
        hint = f"Found {names}. Expected input_0.pb, test_data_set_N folders, or .npz or .npy files."
        raise refusal("data_empty", f"{entry} holds no test data", key="data", hint=hint)
    if output := next((path for path in found if re.fullmatch(r"output_?\d*\.npy", path.name.lower())), None):
        message = f"{output} would be fed as an input, like every .npy file in its folder"
        hint = "Put each set's inputs and outputs in one .npz file, under the model's names for them."
        raise refusal("data_names", message, key="data", hint=hint)
    return found


def passed_over(entry: Path, sets: Sequence[Path]) -> list[Path]:
    """What looks like data in and below a `data` entry, but is no part of its `sets`."""

    def is_data(path: Path) -> bool:
        if not path.is_dir():
            return path.suffix.lower() in _SUFFIXES
        return any(file.suffix.lower() in _SUFFIXES for file in path.glob("[!.]*"))

    used = set(sets)
    return [
        child
        for folder in filter(Path.is_dir, dict.fromkeys([entry, *sets]))
        for child in _children(folder)
        if child not in used and not (folder in used and child.suffix.lower() == ".pb") and is_data(child)
    ]


def open_set(model: Model, path: Path, overridden: set[str]) -> DataSet:
    """Check one set against the model. It need not hold the inputs that are `overridden`."""
    findings: list[Finding] = []
    parsed: dict[Path, Any] = {}
    if path.is_dir():
        inputs, outputs = _list_folder(model, path, findings, parsed)
    elif path.suffix.lower() == ".npz":
        inputs, outputs = _list_archive(model, path, findings)
    else:
        names = [tensor.name for tensor in model.info.inputs]
        names = names if len(names) == 1 else [name for name in names if name not in overridden]
        if len(names) != 1:
            message = f"{path} holds one array, but the model has {len(model.info.inputs)} inputs"
            hint = f"Use an .npz file with the keys {', '.join(names)}, or inputs.NAME.file for each."
            raise refusal("data_names", message, key="data", hint=hint)
        inputs, outputs = {names[0]: Stored(path=path, key="data")}, {}
    needed = [t.name for t in model.info.inputs if not t.optional and t.name not in overridden]
    if missing := [name for name in needed if name not in inputs]:
        message = f"{path} has no value for {', '.join(missing)}"
        hint = f"Found: {', '.join(inputs) or 'no input'}. Expected: {', '.join(needed)}."
        findings.append(Finding(code="data_names", message=message, key="data", hint=hint))
    for tensors, side in ((model.info.inputs, inputs), (model.info.outputs, outputs)):
        for tensor in (tensor for tensor in tensors if tensor.name in side):
            try:
                stored = side[tensor.name]
                side[tensor.name] = _inspect(model, tensor, stored, parsed.pop(stored.path, None))
            except RefusedError as error:
                if tensor.name not in overridden:
                    findings += error.findings
    if findings:
        raise RefusedError(*findings)
    return DataSet(inputs, outputs)


def open_file(model: Model, tensor: Tensor, path: Path) -> Stored:
    """Check the file that `inputs.NAME.file` names."""
    stored = Stored(path=path, key=f"inputs.{tensor.name}.file")
    if path.suffix.lower() == ".npz":
        members = _members(path, stored.key)
        if tensor.name not in members and len(members) != 1:
            message = f'{path} has no array named "{tensor.name}"'
            raise refusal("data_names", message, key=stored.key, hint=suggest(tensor.name, members))
        stored = replace(stored, member=members.get(tensor.name) or next(iter(members.values())))
    return _inspect(model, tensor, stored)


def load(model: Model, tensor: Tensor, stored: Stored) -> Value:
    with _reading(stored.path, stored.key):
        if stored.path.suffix.lower() == ".pb":
            value = _retype(_read_message(model, tensor, stored), tensor)
            if stored.repeated and isinstance(value, np.ndarray):
                value = np.resize(value, stored.shape or ())
            return from_numpy(value)
        with _open_array(stored) as file:
            return from_numpy(_retype(np.lib.format.read_array(file, allow_pickle=False), tensor))


def _list_archive(
    model: Model, path: Path, findings: list[Finding]
) -> tuple[dict[str, Stored], dict[str, Stored]]:
    members = _members(path, "data")
    inputs, outputs = ([t.name for t in side] for side in (model.info.inputs, model.info.outputs))
    if list(members) == ["arr_0"] and len(inputs) == 1:
        members = {inputs[0]: members["arr_0"]}
    for name in members:
        if name not in inputs and name not in outputs:
            message = f'{path} holds "{name}", which is not an input or output of the model'
            hint = suggest(name, inputs + outputs, "The model has")
            findings.append(Finding(code="data_names", message=message, key="data", hint=hint))
    stored = {name: Stored(path=path, key="data", member=member) for name, member in members.items()}
    return {n: stored[n] for n in inputs if n in stored}, {n: stored[n] for n in outputs if n in stored}


def _list_folder(
    model: Model, path: Path, findings: list[Finding], parsed: dict[Path, Any]
) -> tuple[dict[str, Stored], dict[str, Stored]]:
    """Also put in `parsed` each file's message, if it was read as the right kind."""
    found: dict[str, dict[str, Stored]] = {"input": {}, "output": {}}
    for file in (child for child in _children(path) if child.suffix.lower() == ".pb"):
        match = _PB_NAME.fullmatch(file.name.lower())
        role = match[1] if match else "input"
        names = [tensor.name for tensor in (model.info.inputs if role == "input" else model.info.outputs)]
        hint = f"Expected {', '.join(f'{role}_{k}.pb ({name})' for k, name in enumerate(names)) or 'none'}."
        if not match or int(match[2]) >= len(names):
            message = f"{file} matches no {role} of the model"
        else:
            name = names[int(match[2])]
            with _reading(file, "data"):
                content = empty_message(model.types[name])
                content.ParseFromString(file.read_bytes())
            if content.name in ("", name):
                parsed[file] = content
            name = content.name or name
            if name not in names:
                message = f'{file} holds "{name}", which is not an {role} of the model'
            elif name in found[role]:
                message = f'{file} and {found[role][name].path.name} both hold "{name}"'
            else:
                found[role][name] = Stored(path=file, key="data")
                continue
        findings.append(Finding(code="data_names", message=message, key="data", hint=hint))
    return found["input"], found["output"]


def _inspect(model: Model, tensor: Tensor, stored: Stored, content: Any = None) -> Stored:
    """Check the type, and note the shape and size. `content` is the file's message, if already read."""
    suffix = stored.path.suffix.lower()
    if suffix not in _SUFFIXES:
        message = f"cannot read {stored.path}: expected a .npy, .npz or .pb file"
        raise refusal(
            "data_format", message, key=stored.key, hint="Save arrays with numpy.save or numpy.savez."
        )
    with _reading(stored.path, stored.key):
        if suffix == ".pb":
            if content is None:
                value = _read_message(model, tensor, stored)
            else:
                value = from_message(content, stored.path.parent)
            items: Sequence[Any] = value if isinstance(value, list) else [value]
            dtypes = {item.dtype for item in items if isinstance(item, np.ndarray)}
            shape = value.shape if isinstance(value, np.ndarray) else None
            size_bytes = stored.path.stat().st_size
        else:
            shape, dtype = _read_header(tensor, stored)
            dtypes, size_bytes = {dtype}, math.prod(shape) * dtype.itemsize
    for dtype in dtypes:
        if tensor.dtype not in (type_name(dtype), "undefined") and not _holds_bits(dtype, tensor):
            message = f'{stored.path} holds {type_name(dtype)} for "{tensor.name}", not {tensor.dtype}'
            hint = f"Convert it with array.astype({numpy_type(tensor.dtype).name!r})."
            raise refusal("data_type", message, key=stored.key, hint="" if tensor.dtype == "string" else hint)
    if suffix == ".pb" and shape == (1,) and tensor.shape != shape and _gives_only_a_type(model, tensor):
        full = tuple(size for size in tensor.shape or () if isinstance(size, int))
        return replace(stored, shape=full, size_bytes=size_bytes * math.prod(full), repeated=True)
    return replace(stored, shape=shape, size_bytes=size_bytes)


def _gives_only_a_type(model: Model, tensor: Tensor) -> bool:
    """Test cases record a single element for such an input, whatever shape the model declares."""
    if model.proto is None or tensor.role != "input" or not tensor.static:
        return False
    read = {value.name for graph in all_graphs(model.proto) for value in graph.output}
    for node in all_nodes(model.proto):
        read.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return tensor.name not in read


def _read_header(tensor: Tensor, stored: Stored) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if tensor.kind != "tensor":
        message = f'{stored.path} holds an array for "{tensor.name}", but the model has a {tensor.kind}'
        raise refusal("data_type", message, key=stored.key, hint="Give it as a .pb file.")
    with _open_array(stored) as file:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
        end = file.tell() + math.prod(shape) * dtype.itemsize
    if dtype.hasobject:
        message = f'{stored.path} holds pickled Python objects for "{tensor.name}", which are never loaded'
        raise refusal(
            "data_pickled", message, key=stored.key, hint="Save plain numbers, or text with dtype=str."
        )
    if not stored.member and (size := stored.path.stat().st_size) < end:
        message = f"{stored.path} is truncated: it has {size:,} of {end:,} bytes"
        raise refusal("data_unreadable", message, key=stored.key, hint="Save or copy it again.")
    return shape, dtype


def _read_message(model: Model, tensor: Tensor, stored: Stored) -> Value:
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


def _members(path: Path, key: str) -> dict[str, str]:
    with _reading(path, key), zipfile.ZipFile(path) as archive:
        return {member.removesuffix(".npy"): member for member in archive.namelist()}


@contextmanager
def _open_array(stored: Stored) -> Iterator[IO[bytes]]:
    if stored.member:
        with zipfile.ZipFile(stored.path) as archive, archive.open(stored.member) as member:
            yield member
    else:
        with stored.path.open("rb") as file:
            yield file


@contextmanager
def _reading(file: Path, key: str) -> Iterator[None]:
    with _explained(file, key):
        require_regular(file)
        yield


@contextmanager
def _explained(path: Path, key: str) -> Iterator[None]:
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
    except _DAMAGE as error:
        message = f"{path} is damaged, or is not a {path.suffix} file: {error}"
        raise refusal("data_unreadable", message, key=key, hint="Save it again.") from error


def _children(folder: Path) -> list[Path]:
    """Without hidden files: an archive from macOS has a "._" twin for each file."""
    with _explained(folder, "data"):
        return sorted((child for child in folder.iterdir() if child.name[0] != "."), key=_natural_order)


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]
