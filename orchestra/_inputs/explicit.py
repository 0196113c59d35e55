"""Checking an `inputs.NAME` table against the input that it names."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from orchestra._base.findings import refusal
from orchestra._config.schema import InputConfig
from orchestra._data.convert import numpy_type
from orchestra._data.stored import StoredValue, open_file
from orchestra._graph.index import is_integer
from orchestra._graph.model import Model
from orchestra._inputs.fill import Fill
from orchestra._inputs.ranges import integer_limits
from orchestra._inputs.shapes import Given, Sizes, show
from orchestra.plugin import Tensor


def read_table(
    model: Model, tensor: Tensor, table: InputConfig, dims: Mapping[str, int]
) -> tuple[list[Given], Fill | StoredValue | None]:
    """The shapes that the table gives, and where it takes the values from."""
    key = f"inputs.{tensor.name}"
    given = [Given(tuple(shape), f"{key}.shapes") for shape in table.shapes or ()]
    if table.shape is not None:
        given = [Given(tuple(table.shape), f"{key}.shape")]
    if table.file is not None:
        stored = open_file(model, tensor, Path(table.file), given[0].shape if given else None, dims)
        return [] if stored.shape is None else [Given(stored.shape, stored.key, table.file)], stored
    if table.range is not None:
        low, high = table.range
        if tensor.dtype == "string":
            raise refusal(
                "bad_value", "a range cannot make strings", key=f"{key}.range", hint="Use value or file."
            )
        _check_elements(tensor, [low, high], f"{key}.range")
        if not (low <= high and math.isfinite(high - low)):
            raise refusal("bad_value", "must be two finite numbers, the lesser first", key=f"{key}.range")
        return given, Fill(range=(low, high))
    if table.value is None:
        return given, None
    shape = _value_shape(tensor, table.value, f"{key}.value")
    if shape and not given and (tensor.shape is None or len(shape) >= len(tensor.shape)):
        given = [Given(shape, f"{key}.value")]
    return given, Fill(value=table.value)


def check_fits(tensor: Tensor, value: Any, shape: Sizes) -> None:
    """A list must hold every element, or repeat to fill the shape."""
    if tensor.kind != "tensor":
        return
    found = np.shape(value)
    pairs = zip(reversed(found), reversed(shape), strict=False)
    repeats = len(found) <= len(shape) and all(size in (1, wanted) for size, wanted in pairs)
    if not repeats and found != (math.prod(shape),):
        message = f"has the shape {show(found)}, which cannot fill {show(shape)}"
        raise refusal(
            "bad_shape", message, key=f"inputs.{tensor.name}.value", hint="Give one value, one row, or all."
        )


def _value_shape(tensor: Tensor, value: Any, key: str) -> Sizes:
    if tensor.kind == "map":
        if not isinstance(value, dict):
            raise refusal("bad_value", "the input is a map, so its value must be a table", key=key)
        _check_elements(tensor, list(value.values()), key)
        return ()
    shape: Sizes = ()
    for item in value if tensor.kind == "sequence" and isinstance(value, list) else [value]:
        elements = np.array(item, dtype=object)
        if any(isinstance(element, list) for element in elements.flat):
            raise refusal("bad_value", "its rows differ in length", key=key)
        _check_elements(tensor, list(elements.flat), key)
        shape = elements.shape
    return shape if tensor.kind == "tensor" else ()


def _check_elements(tensor: Tensor, elements: list[Any], key: str) -> None:
    for element in elements:
        if not _fits(tensor.dtype, element):
            raise refusal("bad_value", f"{element!r} does not fit the input's type, {tensor.dtype}", key=key)


def _fits(dtype: str, element: Any) -> bool:
    if dtype == "string":
        return isinstance(element, str)
    if not isinstance(element, int | float):
        return False
    if dtype == "bool" or is_integer(dtype):
        low, high = (0, 1) if dtype == "bool" else integer_limits(dtype)
        return low <= element <= high and element == int(element)
    greatest = float(ml_dtypes.finfo(numpy_type(dtype)).max)  # type: ignore[no-untyped-call]
    return abs(element) <= greatest or (isinstance(element, float) and not math.isfinite(element))
