"""The forms of a model that a device takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ModelFormats:
    """These are the forms of a model that a device takes. By default, weights are symmetric int8."""

    fixed_shapes: bool = False
    """Set it if the device takes no free dimension."""
    opset: int = 17
    """An older model is raised to this opset. From 20, Gelu becomes one node."""
    takes_float64: bool = True
    takes_float16: bool = True
    activations: Literal["uint8", "int8"] | None = "uint8"
    """This is the type of quantised activations. With None, no model is quantised."""
    wide_activations: Literal["uint16", "int16"] | None = None
    """This is the type of 16-bit activations, if the device has them."""
    mixed_widths: bool = True
    """It says whether one model may have activations of both widths."""
    symmetric: bool = False
    """Set it if the range of an activation must be centred on zero."""
    reduce_range: bool = False
    """Set it if products of full-range weights can saturate. Weights then have 7 bits."""
    float_bias: bool = False
    """Set it if biases must stay in float."""
    operators: tuple[str, ...] = ()
    """Only the inputs of these operators are quantised. By default, every tensor is."""
    per_tensor_operators: tuple[str, ...] = ()
    """The weights of these take one scale. All others get a scale for each channel."""
    unsigned_operators: tuple[str, ...] = ()
    """The weights of these are uint8, with one scale and a zero point."""
