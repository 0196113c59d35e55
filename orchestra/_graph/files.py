"""Opening a model's files, with a message for each way in which they go wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from orchestra._base.files import require_regular
from orchestra._base.findings import RefusedError, nearest, refusal
from orchestra._graph.walk import all_tensors
from orchestra._protocol.tensors import TYPE_NAMES, size_bytes
from orchestra.plugin import Finding

_LFS_START = b"version https://git-lfs"
_LFS_HINT = "Run `git lfs install` and `git lfs pull` in its repository, or download the file itself."
_IR_VERSION_TAG = b"\x08"


def is_ort_format(path: Path) -> bool:
    return path.suffix.lower() == ".ort"


def check_file(path: Path) -> None:
    if re.search("[\ud800-\udfff]", str(path)):
        message = f"the path {str(path)!a} is not UTF-8, so ONNX Runtime cannot open it"
        raise refusal("model_unreadable", message, key="model", hint="Rename the file or its folder.")
    try:
        if path.is_dir():
            models = sorted(child.name for child in path.iterdir() if child.suffix in (".onnx", ".ort"))
            hint = f"Name a model in it: {', '.join(models[:8])}." if models else "Name a .onnx or .ort file."
            raise refusal("model_is_folder", f"{path} is a folder, not a model", key="model", hint=hint)
        if not path.exists():
            beside = sorted(path.parent.iterdir(), reverse=True) if path.parent.is_dir() else []
            by_stem = {child.stem: child.name for child in beside if child.suffix in (".onnx", ".ort")}
            match = nearest(path.stem, by_stem)  # The suffix alone would make any two short names alike.
            hint = (
                f'Did you mean "{by_stem[match]}"?'
                if match
                else "Paths in a config are relative to the config."
            )
            raise refusal("model_missing", f"{path} does not exist", key="model", hint=hint)
        start = _start(path)
    except OSError as error:
        raise refusal("model_unreadable", f"cannot read {path}: {error.strerror}", key="model") from error
    if not start:
        raise refusal("model_empty", f"{path} is empty", key="model", hint="Export or download it again.")
    if start.startswith(_LFS_START):
        message = f"{path} is a git-lfs pointer, not the model itself"
        raise refusal("model_lfs_pointer", message, key="model", hint=_LFS_HINT)


def parse(path: Path, content: bytes | None = None) -> onnx.ModelProto:
    """Read the graph, leaving external weights on disk. `content` is the file's, if it is read already."""
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(path.read_bytes() if content is None else content)
    except DecodeError as error:
        raise _damaged(path) from error
    # A file cut between two fields still parses.
    if not proto.graph.output or (proto.ir_version >= 3 and not proto.opset_import):
        raise _damaged(path)
    return proto


def check_names(path: Path, proto: onnx.ModelProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """Protobuf gives bytes for a string that is not UTF-8. These are the names that reach Python."""
    values = [*proto.graph.input, *proto.graph.output]
    names: list[object] = [value.name for value in values]
    names += [dim.dim_param for value in values for dim in value.type.tensor_type.shape.dim]
    names += [name for node in nodes for name in (node.name, node.op_type)]
    for name in names:
        if isinstance(name, bytes):
            message = f"{path} has a name that is not UTF-8, as ONNX requires: {name!r}"
            raise refusal(
                "model_not_onnx", message, key="model", hint="Export it again, with names in ASCII."
            )


def check_inside(model: Path, file: Path, folder: Path | None = None) -> None:
    """Refuse a file that a model leads to outside `folder`, which is by default its own.

    Where the model is itself a link, as in the Hub's cache, other links may lead to the same folder.
    """
    folder = folder or model.parent
    named_inside = Path(os.path.normpath(file)).is_relative_to(os.path.normpath(folder))
    homes = [Path(os.path.realpath(folder)), Path(os.path.realpath(model)).parent]
    if not (named_inside and any(map(Path(os.path.realpath(file)).is_relative_to, homes))):
        message = f"{model} needs {file}, which {'leads' if named_inside else 'is'} outside its folder"
        hint = "Nothing there is read or sent. Put the file itself beside the model."
        raise refusal("outside_model_folder", message, key="model", hint=hint)


def external_sizes(path: Path, proto: onnx.ModelProto) -> dict[str, int]:
    """The least size in bytes of each external weight file, by its location relative to the model."""
    sizes: dict[str, int] = {}
    for tensor in all_tensors(proto):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        dtype = TYPE_NAMES.get(tensor.data_type)
        try:
            length = int(entries.get("length", 0)) or (size_bytes(dtype, tuple(tensor.dims)) if dtype else 0)
            end = int(entries.get("offset", 0)) + length
            location = entries["location"]
            if not isinstance(location, str) or "\0" in location:
                raise ValueError(location)
        except (KeyError, ValueError) as error:
            message = f'{path} does not say properly where the weight "{tensor.name}" is stored'
            raise refusal("model_invalid", message, key="model", hint="Export it again.") from error
        sizes[location] = max(sizes.get(location, 0), end)
    return sizes


def weight_files(path: Path, proto: onnx.ModelProto) -> tuple[Path, ...]:
    sizes = {path.parent / location: size for location, size in external_sizes(path, proto).items()}
    for file in sizes:
        check_inside(path, file)
    findings = [finding for file, size in sizes.items() if (finding := _check_weights(file, size))]
    if findings:
        raise RefusedError(*findings)
    return tuple(sizes)


def _check_weights(file: Path, needed_bytes: int) -> Finding | None:
    try:
        found_bytes = file.stat().st_size
        start = _start(file)
    except OSError as error:
        state = "is missing" if isinstance(error, FileNotFoundError) else f"is unreadable ({error.strerror})"
        message = f"the model's external weights file {file} {state}"
        return Finding(code="weights_missing", message=message, key="model", hint="Copy it with the model.")
    if start.startswith(_LFS_START):
        message = f"the external weights file {file} is a git-lfs pointer, not the weights themselves"
        return Finding(code="weights_lfs_pointer", message=message, key="model", hint=_LFS_HINT)
    if found_bytes < needed_bytes:
        message = f"the external weights file {file} is too short: {found_bytes:,} of {needed_bytes:,} bytes"
        return Finding(code="weights_truncated", message=message, key="model", hint="Copy it again.")
    return None


def _start(path: Path) -> bytes:
    require_regular(path)
    with path.open("rb") as file:
        return file.read(64)


def _damaged(path: Path) -> RefusedError:
    start = _start(path)
    if start.startswith(_IR_VERSION_TAG):
        message = f"{path} is truncated or damaged: its {path.stat().st_size:,} bytes hold no whole model"
        return refusal("model_truncated", message, key="model", hint="Export or download it again.")
    hint = "Give a model in ONNX's binary format."
    if start[4:8] == b"ORTM":
        hint = "It is in ONNX Runtime's own format: give it the suffix .ort."
    elif start.startswith(b"PK"):
        hint = "It is a zip archive, as PyTorch checkpoints are. Unpack it, or export the model to ONNX."
    elif start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        hint = "It is a web page. Download the raw file."
    return refusal("model_not_onnx", f"{path} is not an ONNX model", key="model", hint=hint)
