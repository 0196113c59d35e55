"""Reading a decoder's interface: what each input is, and what kind of cache it has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

from orchestra._base.findings import RefusedError, refusal
from orchestra._graph.index import is_integer
from orchestra._graph.model import Model
from orchestra._inputs.fill import Fill
from orchestra._inputs.reading import read
from orchestra._models.genai import read_genai_config
from orchestra._programs.pairing import Pair, differing_axes, find_pairs
from orchestra._protocol.programs import Role, Source
from orchestra._protocol.tensors import ELEMENT_TYPES
from orchestra.plugin import Tensor

_ROLES: dict[str, Role] = {
    "input_ids": "tokens",
    "decoder_input_ids": "tokens",
    "attention_mask": "mask",
    "decoder_attention_mask": "mask",
    "position_ids": "positions",
    "cache_position": "positions",
    "use_cache_branch": "has_past",
}
_RANKS = {"tokens": (2,), "mask": (2,), "positions": (1, 2), "has_past": (1,)}
_ROTARY_TABLES = {"GroupQueryAttention": 7, "RotaryEmbedding": 2}


class Decoder:
    """`sizes` are the dimensions that the config names, and `bounds` what the provider's options allow."""

    def __init__(
        self, model: Model, sizes: Mapping[str, int], bounds: Mapping[str, tuple[tuple[int, int], ...]]
    ) -> None:
        self.model = model
        self.genai = read_genai_config(model.files[0])
        self.inputs = {t.name: _sized(t, sizes, bounds.get(t.name, ())) for t in model.info.inputs}
        self.pairs = {
            pair.input.name: replace(
                pair, input=self.inputs[pair.input.name], output=_sized(pair.output, sizes)
            )
            for pair in find_pairs(model)
        }

    def _fill(self, tensor: Tensor) -> Fill:
        """Give what a plain session would be fed, which shows how the graph uses the input."""
        own = [each for each in self.model.info.inputs if each.name == tensor.name]
        return read(self.model, own, {}).fills[tensor.name]

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The inputs that follow from the tokens. The usual names settle them, and the graph any others."""
        renamed = {own: usual for usual, own in self.genai.inputs.items()} if self.genai else {}
        loose = [t for t in self.inputs.values() if t.name not in self.pairs and t.bindable]
        roles = {t.name: role for t in loose if (role := _ROLES.get(renamed.get(t.name, t.name)))}
        for tensor in loose:
            if tensor.name not in roles and len(tensor.shape or ()) == 2 and "encoder" not in tensor.name:
                fill = self._fill(tensor)
                role = "mask" if fill.masks else "positions" if fill.counts_up else None
                role = role or ("tokens" if fill.indexes and is_integer(tensor.dtype) else None)
                if role and role not in roles.values():
                    roles[tensor.name] = role
        for name, role in roles.items():
            tensor = self.inputs[name]
            if len(tensor.shape or ()) not in _RANKS[role] or not ELEMENT_TYPES[tensor.dtype].numpy:
                message = (
                    f'"{name}" is {tensor.dtype}{list(tensor.shape or ())}, which generate cannot derive'
                )
                hint = "It makes tokens, masks and positions of the shape [batch, length]."
                raise unfit("input_unsupported", message, hint)
        return roles

    def with_role(self, role: Role) -> Tensor | None:
        return next((self.inputs[name] for name, each in self.roles.items() if each == role), None)

    @cached_property
    def tokens(self) -> Tensor:
        if tensor := self.with_role("tokens"):
            return tensor
        hint = "For a model that carries a state but takes no tokens, use stream."
        raise unfit("no_tokens", "the model has no input that takes token ids", hint)

    @property
    def batch(self) -> int:
        return _size(self.tokens, 0) or 1

    @property
    def width(self) -> int | None:
        return _size(self.tokens, 1)

    @cached_property
    def logits(self) -> Tensor:
        carried = {pair.output.name for pair in self.pairs.values()}
        others = [t for t in self.model.info.outputs if t.name not in carried and t.bindable]
        name = self.genai.outputs.get("logits", "logits") if self.genai else "logits"
        scores = [t for t in others if "float" in t.dtype and len(t.shape or (0, 0)) in (2, 3)]
        found = [t for t in others if t.name == name] or scores
        if len(found) != 1:
            names = ", ".join(tensor.name for tensor in others[:8]) or "none"
            message = f"cannot tell which output holds the logits, among: {names}"
            raise unfit("no_logits", message, 'Name it "logits" in the model.')
        if ELEMENT_TYPES[found[0].dtype].numpy is None:
            message = f"the logits are {found[0].dtype}, in which generate cannot choose a token"
            raise unfit("unsupported_types", message, "Cast that output to float in the model.")
        return found[0]

    @property
    def vocabulary(self) -> int | None:
        if size := _size(self.logits, -1):
            return size
        fill = self._fill(self.tokens)
        return int(fill.range[1]) + 1 if fill.indexes and fill.range else None

    @cached_property
    def caches(self) -> list[Pair]:
        """The pairs that hold a position for each token. The others are plain states."""
        renewed = [pair for pair in self.pairs.values() if pair.input.name not in self.kept]
        found = [p for p in renewed if p.route != "recurrent" and len(p.input.shape or ()) > 2]
        found = [replace(p, axis=next(iter(differing_axes(p.input, p.output)), p.axis)) for p in found]
        if growing := [pair for pair in found if _size(pair.input, pair.axis) is None]:
            return growing
        return found if self.with_role("mask") or any(p.route == "joined" for p in found) else []

    @cached_property
    def kept(self) -> set[str]:
        """A merged decoder makes its encoder's caches at the first step, and gives empty ones later."""
        if not self.with_role("has_past"):
            return set()
        return {name for name in self.pairs if "encoder" in name or "cross" in name}

    @cached_property
    def capacity(self) -> int | None:
        sizes = {_size(pair.input, pair.axis) for pair in self.caches}
        if len(sizes) > 1:
            raise unfit("cache_unsupported", "the model's caches are fixed at different lengths")
        return next(iter(sizes), None)

    @cached_property
    def padding(self) -> Literal["left", "right"] | None:
        """A cache that is written in place fills from the left, and one that slides, from the right."""
        if self.capacity is None:
            return None
        mask, routes = self.with_role("mask"), {pair.route for pair in self.caches}
        if mask is None:
            message = "the cache has a fixed length, but the model takes no mask to hide its empty part"
            raise unfit("cache_unsupported", message)
        if routes == {"buffered"}:
            return "right" if _size(mask, 1) else None
        in_place = routes == {"scattered"} or _size(mask, 1) == self.capacity
        if not in_place and not self.with_role("positions"):
            message = (
                "the cache has a fixed length, but the model takes no positions, and so counts the padding"
            )
            raise unfit(
                "cache_unsupported", message, "Leave the cache's length free, or export position_ids."
            )
        return "right" if in_place else "left"

    def can_share(self) -> bool:
        return bool(self.caches) and all(pair.route == "buffered" for pair in self.caches)

    def carried(self, pair: Pair, shared_length: int | None, named: Mapping[str, int]) -> Source:
        """`named` are sizes that the encoder's output settles."""
        cache = next((each for each in self.caches if each.input == pair.input), None)
        source = Source(role="carried", dtype=pair.input.dtype, name=pair.output.name)
        if cache is None:
            return replace(source, shape=self.start_shape(pair.input, named))
        axis, length = cache.axis % len(cache.input.shape or ()), self.capacity or shared_length or 0
        source = replace(source, shape=self.start_shape(pair.input, named, {axis: length}), axis=axis)
        if shared_length:
            return replace(source, update="shared")
        in_graph = cache.route == "slid" or _size(cache.output, axis) == self.capacity
        return replace(source, update="appended") if self.padding == "left" and not in_graph else source

    def start_shape(
        self, tensor: Tensor, named: Mapping[str, int], settled: Mapping[int, int] | None = None
    ) -> tuple[int, ...]:
        shape, batch_name = [], (self.model.types[self.tokens.name].tensor_type.shape.dim[0].dim_param,)
        for axis, size in enumerate(tensor.shape or ()):
            size = (settled or {}).get(axis, named.get(size, size) if isinstance(size, str) else size)
            if not isinstance(size, int) and (axis == 0 or size in batch_name):
                size = self.batch
            elif not isinstance(size, int) and self.genai and axis == len(tensor.shape or ()) - 1:
                size = self.genai.head_size or size
            if not isinstance(size, int):
                message = f'nothing says how long axis {axis} of "{tensor.name}" is'
                hint = f"Set dims.{size}." if size else "Give that axis a size or a name in the model."
                raise refusal("size_unknown", message, key=f"dims.{size}" if size else "model", hint=hint)
            shape.append(size)
        return tuple(shape)

    def context(self, stated: tuple[int, str] | None) -> tuple[int, str] | None:
        """Give the most tokens that a sequence may have, and what sets that limit, of `stated` and ours."""
        limits = [stated, self._table_rows()]
        if self.genai and self.genai.context_length:
            limits.append((self.genai.context_length, "context_length in genai_config.json"))
        if (
            self.capacity is not None
        ):  # The last token is never fed, and a sliding cache never holds the new one.
            limits.append((self.capacity + (self.padding == "left"), "the fixed length of its cache"))
        return min(filter(None, limits), default=None)

    def _table_rows(self) -> tuple[int, str] | None:
        if self.model.index is None:
            return None
        tables = [
            node.input[slot]
            for node in self.model.index.producers.values()
            if (slot := _ROTARY_TABLES.get(node.op_type)) and slot < len(node.input)
        ]
        if positions := self.with_role("positions"):
            uses = self.model.index.uses(positions.name)
            tables += [use.operand(0) for use in uses if use.node.op_type == "Gather" and use.slot == 1]
        rows = [shape[0] for name in tables if (shape := self.model.index.weight_shape(name))]
        return (min(rows), "the rows of its table of positions") if rows else None


def unfit(code: str, message: str, hint: str = "") -> RefusedError:
    return refusal(code, message, key="generate", hint=hint)


def _size(tensor: Tensor, axis: int) -> int | None:
    size = tensor.shape[axis] if tensor.shape else None
    return size if isinstance(size, int) else None


def _sized(tensor: Tensor, sizes: Mapping[str, int], bounds: tuple[tuple[int, int], ...] = ()) -> Tensor:
    if tensor.shape is None:
        return tensor
    pinned = {axis: low for axis, (low, high) in enumerate(bounds) if low == high}
    named = (sizes.get(size, size) if isinstance(size, str) else size for size in tensor.shape)
    return replace(tensor, shape=tuple(pinned.get(axis, size) for axis, size in enumerate(named)))
