"""Compiled (EPContext) models: sealing the ones that we write, and checking the ones that we are given.

A provider loads a binary with an altered weight and answers wrongly, so the seal, kept in the model's
metadata, holds a hash of the compiled code. It also holds the input shapes that the code was compiled for,
which the graph does not show.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from orchestra._base.codec import decode, encode
from orchestra._base.digests import file_digest
from orchestra._base.findings import FindingsError, refusal
from orchestra._graph.model import Model, read_model
from orchestra._graph.walk import all_nodes, attribute
from orchestra._protocol.placement import Assignment
from orchestra.plugin import CPU_PROVIDER, Finding, ModelInfo, Node, Precision, Translation

_SEAL_KEY = "orchestra.seal"


@dataclass(frozen=True)
class ContextSeal:
    nodes: str
    binaries: dict[str, str]
    precision: Precision
    input_shapes: dict[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)


def write_seal(path: Path, original: ModelInfo, translation: Translation, precision: Precision) -> None:
    model = read_model(path) if path.is_file() else None
    if model is None or model.proto is None or not model.info.contexts:
        message = f"nothing was compiled: {translation.chain[0].name} wrote no EPContext node"
        raise FindingsError(Finding(code="nothing_compiled", message=message))
    if _names(model.info) != _names(original):
        message = (
            f"{translation.chain[0].name} wrote only a piece of the model: it has {_names(model.info)}, "
            f"and the original has {_names(original)}"
        )
        hint = "The provider split the model. Use its own cache instead, or a model that it takes whole."
        raise FindingsError(Finding(code="compiled_in_part", message=message, hint=hint))
    proto = model.proto
    if translation.compile and translation.compile.needs_renaming:
        _name_binaries_after(path, proto)
        model = read_model(path)
    seal = ContextSeal(
        _nodes_digest(proto), _binary_digests(model), precision, dict(translation.input_shapes)
    )
    # Protocol buffers merge when joined, so the provider's own bytes stay as they are.
    entry = onnx.StringStringEntryProto(key=_SEAL_KEY, value=json.dumps(encode(seal)))
    with path.open("ab") as file:
        file.write(onnx.ModelProto(metadata_props=[entry]).SerializeToString())


def _name_binaries_after(path: Path, proto: onnx.ModelProto) -> None:
    """Give each binary the model's name and a number, so that two compiles can share a folder."""
    names: dict[bytes, str] = {}
    for node in all_nodes(proto):
        if node.op_type != "EPContext" or attribute(node, "embed_mode", 1):
            continue
        for entry in node.attribute:
            if entry.name == "ep_cache_context" and entry.s:
                if entry.s not in names:
                    old = path.parent / entry.s.decode()
                    names[entry.s] = f"{path.stem}_{len(names)}{''.join(old.suffixes)}"
                    old.rename(path.with_name(names[entry.s]))
                entry.s = names[entry.s].encode()
    if names:
        path.write_bytes(proto.SerializeToString())


def _names(model: ModelInfo) -> str:
    inputs, outputs = (
        ", ".join(sorted(t.name for t in tensors)) for tensors in (model.inputs, model.outputs)
    )
    return f"({inputs}) -> ({outputs})"


def compiled_nodes(model: Model, provider: str) -> Assignment:
    """Give the assignment of a compiled model that cannot be loaded: what is not compiled is the CPU's."""
    nodes = all_nodes(model.proto) if model.proto else []
    return tuple(
        (
            Node(
                name=n.name,
                operator=n.op_type,
                provider=provider if n.op_type == "EPContext" else CPU_PROVIDER,
            ),
        )
        for n in nodes
        if n.op_type != "Constant"
    )


def read_seal(model: Model) -> ContextSeal | None:
    if not (model.proto and model.info.contexts):
        return None
    for entry in model.proto.metadata_props:
        if entry.key == _SEAL_KEY:
            try:
                return decode(ContextSeal, dict(json.loads(entry.value)))
            except (ValueError, TypeError):
                raise refusal(
                    "context_altered", f"the seal in {model.info.path} is damaged", key="model"
                ) from None
    return None


def check_context(model: Model, translation: Translation) -> list[Finding]:
    def problem(code: str, message: str, hint: str = "Compile the original model again.") -> list[Finding]:
        return [Finding(code=code, key="model", message=message, hint=hint)]

    loadable = {_plain(name) for name in (*translation.context_sources, *(e.name for e in translation.chain))}
    for node in model.info.contexts:
        if node.source and _plain(node.source) not in loadable:  # With none, only the provider can tell.
            message = f"it was compiled for {node.source}, and {translation.chain[0].name} cannot load that"
            return problem("context_for_another", message, "Use that provider, or the original model.")
        if node.binary and not Path(node.binary).is_file():
            return problem("context_binary_missing", f"its compiled code, {node.binary}, is missing")
    if not model.info.contexts or model.proto is None:
        return []
    if (seal := read_seal(model)) is None:
        message = (
            "Orchestra did not compile this model, so it cannot tell whether the compiled code is intact"
        )
        return [Finding(code="context_unsealed", severity="warning", key="model", message=message)]
    for name, digest in _binary_digests(model).items():
        if seal.binaries.get(name) != digest:
            return problem("context_altered", f"{name} has changed since it was compiled")
    if seal.nodes != _nodes_digest(model.proto):
        return problem("context_altered", f"the code in {model.info.path} has changed since it was compiled")
    return []


def _plain(name: str) -> str:
    return name.lower().partition(".")[0].removesuffix("executionprovider")


def _nodes_digest(proto: onnx.ModelProto) -> str:
    digest = hashlib.sha256()
    for node in proto.graph.node:
        if node.op_type != "EPContext":
            continue
        for entry in node.attribute:
            digest.update(entry.s)
    return digest.hexdigest()


def _binary_digests(model: Model) -> dict[str, str]:
    return {Path(node.binary).name: file_digest(node.binary) for node in model.info.contexts if node.binary}
