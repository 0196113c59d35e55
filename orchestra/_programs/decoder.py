"""Reading a decoder's interface: what each input is, and where its logits are.

A decoder of several stages is read as one model, whose inputs are those that no earlier stage makes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from orchestra._base.findings import refusal
from orchestra._graph.model import Model
from orchestra._models.genai import GenaiConfig
from orchestra._programs.drafts import Bounds, unfit
from orchestra._programs.forms.layout import Stage
from orchestra._programs.pairing import Pair, find_pairs
from orchestra._programs.roles import Rule, find_roles, usual_fill
from orchestra._protocol.programs import Role
from orchestra._protocol.tensors import ELEMENT_TYPES
from orchestra.plugin import Tensor

_ROTARY_TABLES = {"GroupQueryAttention": 7, "RotaryEmbedding": 2}


class Decoder:
    """`sizes` are the dimensions that the config names, and `roles` is `generate.roles`."""

    def __init__(
        self,
        stages: Sequence[Stage],
        genai: GenaiConfig | None,
        sizes: Mapping[str, int],
        bounds: Bounds,
        roles: Mapping[str, str],
    ) -> None:
        self.stages, self.genai, self._given_roles = stages, genai, roles
        self.declared: dict[str, dict[str, Tensor]] = {}
        """By part, all its inputs."""
        self.joins: dict[str, dict[str, str]] = {}
        """By part and input, the output of an earlier stage that feeds it."""
        self.inputs: dict[str, Tensor] = {}
        self.takers: dict[str, Model] = {}
        """For each of `inputs`, the last model that takes it."""
        self.outputs: dict[str, Tensor] = {}
        self.pairs: dict[str, Pair] = {}
        made: dict[str, str] = {}
        for stage in stages:
            info, own_bounds = stage.model.info, {} if stage.part else bounds
            declared = {t.name: _sized(t, sizes, own_bounds.get(t.name, ())) for t in info.inputs}
            joins = {name: made[name] for name in declared if name in made}
            self.declared[stage.part], self.joins[stage.part] = declared, joins
            for name in declared:
                if name not in joins:
                    self.inputs.setdefault(name, declared[name])
                    self.takers[name] = stage.model
            self.outputs |= {tensor.name: _sized(tensor, sizes) for tensor in info.outputs}
            for pair in find_pairs(stage.model):
                if (name := pair.input.name) not in joins and (
                    len(stages) == 1 or len(pair.input.shape or ()) > 2
                ):
                    self.pairs[name] = replace(
                        pair, input=declared[name], output=self.outputs[pair.output.name]
                    )
            made |= {stage.forwards.get(tensor.name, tensor.name): tensor.name for tensor in info.outputs}

    @cached_property
    def roles(self) -> dict[str, Rule]:
        """The inputs that follow from the tokens."""
        loose = [
            (t, self.takers[t.name]) for t in self.inputs.values() if t.name not in self.pairs and t.bindable
        ]
        return find_roles(loose, self.genai, self._given_roles)

    def with_role(self, *roles: Role) -> Tensor | None:
        return next((self.inputs[name] for name, (role, _) in self.roles.items() if role in roles), None)

    @cached_property
    def tokens(self) -> Tensor:
        if tensor := self.with_role("tokens"):
            return tensor
        hint = "For a model that carries a state but takes no tokens, use stream."
        raise unfit("no_tokens", "the model has no input that takes token ids", hint)

    def _fixed_size(self, axis: int) -> int | None:
        """A stage's hidden states may fix the batch or the tokens, where the embeddings leave them free."""
        joined = (self.declared[part][name] for part, joins in self.joins.items() for name in joins)
        hidden = [tensor for tensor in joined if len(tensor.shape or ()) == 3]
        return next(filter(None, (size_of(tensor, axis) for tensor in (self.tokens, *hidden))), None)

    @property
    def batch(self) -> int:
        return self._fixed_size(0) or 1

    @property
    def width(self) -> int | None:
        return self._fixed_size(1)

    @cached_property
    def logits(self) -> Tensor:
        used = {pair.output.name for pair in self.pairs.values()}
        used.update(name for joins in self.joins.values() for name in joins.values())
        others = [t for t in self.outputs.values() if t.name not in used and t.bindable]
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

    @cached_property
    def vocabulary(self) -> int | None:
        if size := size_of(self.logits, -1):
            return size
        fill = usual_fill(self.takers[self.tokens.name], self.tokens.name)
        return int(fill.range[1]) + 1 if fill.indexes and fill.range else None

    @cached_property
    def kept(self) -> set[str]:
        """A merged decoder makes its encoder's caches at the first step, and gives empty ones later."""
        if not self.with_role("has_past"):
            return set()
        return {name for name in self.pairs if "encoder" in name or "cross" in name}

    def start_shape(
        self, tensor: Tensor, named: Mapping[str, int], settled: Mapping[int, int] | None = None
    ) -> tuple[int, ...]:
        tokens = self.takers[self.tokens.name].types[self.tokens.name]
        shape, batch_name = [], (tokens.tensor_type.shape.dim[0].dim_param,)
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

    def position_rows(self) -> int | None:
        """Give the rows of the shortest table of positions."""
        rows, positions = [], self.with_role("positions")
        for index in filter(None, (stage.model.index for stage in self.stages)):
            tables = [
                node.input[slot]
                for node in index.producers.values()
                if (slot := _ROTARY_TABLES.get(node.op_type)) and slot < len(node.input)
            ]
            uses = index.uses(positions.name) if positions else ()
            tables += [use.operand(0) for use in uses if use.node.op_type == "Gather" and use.slot == 1]
            rows += [shape[0] for name in tables if (shape := index.weight_shape(name))]
        return min(rows, default=None)


def size_of(tensor: Tensor, axis: int) -> int | None:
    size = tensor.shape[axis] if tensor.shape else None
    return size if isinstance(size, int) else None


def _sized(tensor: Tensor, sizes: Mapping[str, int], bounds: tuple[tuple[int, int], ...] = ()) -> Tensor:
    if tensor.shape is None:
        return tensor
    pinned = {axis: low for axis, (low, high) in enumerate(bounds) if low == high}
    named = (sizes.get(size, size) if isinstance(size, str) else size for size in tensor.shape)
    return replace(tensor, shape=tuple(pinned.get(axis, size) for axis, size in enumerate(named)))
