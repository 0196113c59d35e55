"""Which of a model's inputs takes a sample, and at what size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig, names_function
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import Model
from orchestra.plugin import Tensor


def open_inputs(model: Model, config: SessionConfig, dims: Mapping[str, int]) -> list[Tensor]:
    """Give the inputs that samples may fill, with the sizes that `dims` fixes."""
    sizes: dict[object, int] = dict(dims.items())
    inputs = []
    for tensor in model.info.inputs:
        if tensor.kind == "tensor" and tensor.name not in config.inputs:
            shape = tensor.shape and tuple(sizes.get(size, size) for size in tensor.shape)
            inputs.append(replace(tensor, shape=shape))
    if not inputs and config.inputs:
        message = f"none of its values would be used, since inputs replaces {', '.join(config.inputs)}"
        hint = "Data sets its own shapes. To run on it, remove those tables from inputs."
        raise refusal("data_unused", message, key="data", hint=hint)
    return inputs


def check_not_preprocessed(config: SessionConfig) -> None:
    """Refuse steps that tensors would skip. An exporter's folder asks for none, and may name the classes."""
    asked = config.preprocess
    if isinstance(asked, PreprocessConfig) or (asked and names_function(asked)):
        message = "would have no effect, since the data is tensors, which are fed as they are"
        hint = "Remove it, or give pictures, sound or text."
        raise refusal("bad_preprocess", message, key="preprocess", hint=hint)


def only_input(
    fitting: Sequence[Tensor], inputs: Sequence[Tensor], what: str, usual: Sequence[str]
) -> Tensor:
    """Of the inputs that could take `what`, give the only one, or the one with a `usual` name."""
    chosen = [tensor for tensor in fitting if tensor.name in usual] or fitting
    if len(chosen) == 1:
        return chosen[0]
    shown = ", ".join(f"{t.name} ({t.dtype} {list(t.shape or ())})" for t in (chosen or inputs)[:8])
    message = (
        f"it holds {what}, and {'several inputs' if chosen else 'no input'} of the model could take that"
    )
    hint = f'The inputs are {shown}. To make them yourself, set preprocess = "file.py:function".'
    raise refusal("data_type", message, key="data", hint=hint)


def fixed_size(tensor: Tensor, axis: int) -> int | None:
    size = tensor.shape[axis] if tensor.shape else None
    return size if isinstance(size, int) else None
