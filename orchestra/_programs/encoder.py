"""The model that runs before a decoder, as in Whisper and T5."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from orchestra._base.findings import RefusedError, refusal
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import Model
from orchestra._inputs.data import checks_recorded_outputs
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.values import make_feed
from orchestra._programs.decoder import Decoder
from orchestra._programs.drafts import Shapes, unfit
from orchestra._programs.pairing import pairs_by_name
from orchestra._protocol.programs import Call, Source
from orchestra._protocol.tensors import ELEMENT_TYPES, Value
from orchestra._providers.shapes import resolve
from orchestra.plugin import Tensor

PART = "encoder"
_IDS, _MASK = "input_ids", "attention_mask"


def hidden_input(decoder: Decoder) -> Tensor | None:
    """Find the decoder's input for an encoder's output."""
    return next(
        (t for t in decoder.inputs.values() if t.name not in decoder.pairs and "hidden_state" in t.name), None
    )


def reads_text(encoder: Model) -> bool:
    return any(tensor.name == _IDS for tensor in encoder.info.inputs)


def dimension_names(model: Model) -> set[str]:
    return {size for tensor in model.info.inputs for size in tensor.shape or () if isinstance(size, str)}


def _links(model: Model, decoder: Decoder) -> list[tuple[Tensor, Tensor]]:
    """Pair the decoder's inputs with the encoder's outputs: its hidden states, or the caches made of them."""
    unfed = tuple(t for t in decoder.inputs.values() if t.name not in decoder.pairs and "past" in t.name)
    links = [(pair.input, pair.output) for pair in pairs_by_name(unfed, model.info.outputs)]
    if hidden := hidden_input(decoder):
        fitting = [t for t in model.info.outputs if (t.dtype, len(t.shape or ())) == (hidden.dtype, 3)]
        if not fitting:
            raise _no_encoder(model)
        links.append((hidden, fitting[0]))
    if not links:
        raise unfit("encoder_unused", "the decoder has no input for an encoder's hidden states or caches")
    return links


def _no_encoder(model: Model) -> RefusedError:
    message = f"{model.info.path} is no encoder for this decoder"
    return unfit("encoder_unfit", message, "Name the encoder of the same export in generate.encoder.")


class Encoder:
    """One that reads text takes the prompt. Any other is fed as a plain session would be."""

    def __init__(self, model: Model, config: SessionConfig, decoder: Decoder) -> None:
        self.model = model
        self._inputs = {tensor.name: tensor for tensor in model.info.inputs}
        self.reads_text = reads_text(model)
        self._links = _links(model, decoder)
        if self.reads_text and self._inputs.keys() - {_IDS, _MASK}:
            raise _no_encoder(model)
        self._plan = None
        if not self.reads_text:
            names = dimension_names(model)
            batch = {t.shape[0]: decoder.batch for t in model.info.inputs if t.shape and t.shape[0] in names}
            own = {
                "generate": None,
                "dims": {name: size for name, size in (batch | config.dims).items() if name in names},
                "inputs": {name: table for name, table in config.inputs.items() if name in self._inputs},
            }
            self._plan = plan_inputs(model, config.model_copy(update=own))
            if checks_recorded_outputs(config) and any(feed.outputs for feed in self._plan.feeds):
                message = "its recorded outputs could not be used, since only the decoder's are checked"
                raise refusal("data_unused", message, key="data", hint="Save only the encoder's inputs.")
        self.labels = [feed.label for feed in self._plan.feeds] if self._plan else [""]
        self.findings = list(self._plan.assumptions) if self._plan else []
        self.synthetic = bool(self._plan and self._plan.synthetic)
        self.configurable = set() if self.reads_text else set(self._inputs)

    @property
    def call(self) -> Call:
        inputs = {name: Source(role="fed", dtype=t.dtype, name=name) for name, t in self._inputs.items()}
        return Call(part=PART, inputs=inputs, outputs=tuple(output.name for _, output in self._links))

    def source(self, tensor: Tensor) -> Source | None:
        """Say how a decoder's input comes from the encoder, if it does."""
        for taken, output in self._links:
            if taken.name == tensor.name:
                return Source(role="carried", dtype=tensor.dtype, name=output.name)
        if tensor.name == f"encoder_{_MASK}" and _MASK in self._inputs:
            return Source(role="fed", dtype=tensor.dtype, name=_MASK)
        return None

    def shapes(self, index: int, prompt: tuple[int, int]) -> Shapes:
        return dict(self._plan.feeds[index].shapes) if self._plan else dict.fromkeys(self._inputs, prompt)

    def output_shapes(self, shapes: Shapes) -> Shapes:
        """A size that only running would tell is given as 1. It is never used to allocate what is read."""
        found = resolve([*self._inputs.values(), *(output for _, output in self._links)], shapes)
        outputs = found[len(self._inputs) :]
        return {
            t.name: tuple(size if isinstance(size, int) else 1 for size in t.shape or ()) for t in outputs
        }

    def named_sizes(self, shapes: Shapes) -> Mapping[str, int]:
        made, sizes = self.output_shapes(shapes), dict[str, int]()
        for taken, output in self._links:
            pairs = zip(taken.shape or (), made[output.name], strict=False)
            sizes |= {name: size for name, size in pairs if isinstance(name, str)}
        return sizes

    def feed(self, index: int, seed: int, prompt: np.ndarray) -> dict[str, Value]:
        if self._plan:
            return make_feed(self.model, self._plan, index, seed)
        made = {_IDS: prompt, _MASK: np.ones_like(prompt)}
        return {name: made[name].astype(ELEMENT_TYPES[t.dtype].numpy) for name, t in self._inputs.items()}
