"""`reshape_input`: the shapes that OpenVINO compiles a model for.

The runtime checks little of it: the built-in flavour answers a wrong size with the wrong shape, or crashes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from orchestra.plugin import Finding, ModelInfo, Settings, Tensor, nearest

Bounds = tuple[int, int]
Shapes = dict[str, tuple[Bounds, ...]]

_NAME = r"[^,\[\]]+"
_ENTRY = re.compile(rf"({_NAME})\[([^\[\]]*)\]\s*")
# Eighteen digits always fit the runtime's 64-bit sizes.
_SIZE = re.compile(r"\s*([0-9]{1,18})\s*(?:\.\.\s*([0-9]{1,18})\s*)?")
_SYNTAX = 'Give sizes or inclusive ranges, as in "x[5,4],y[1..8,4]" or { x = [5, 4], y = ["1..8", 4] }.'


def parse(value: object) -> Shapes:
    """Take the runtime's own syntax or a table. Raise ValueError, worded for the user, for a mistake."""
    if isinstance(value, str):
        entries = [_entry(part) for part in re.split(r"(?<=\])\s*,", value)]
    elif isinstance(value, Mapping):
        entries = list(value.items())
    else:
        raise ValueError("it must be text or a table")
    shapes: Shapes = {}
    for name, sizes in entries:
        if name in shapes:
            raise ValueError(f'"{name}" is given twice')
        if not re.fullmatch(_NAME, name):
            raise ValueError(f'OpenVINO cannot reshape "{name}": a name may hold no comma or bracket')
        shapes[name] = _shape(name, sizes)
    return shapes


def write(shapes: Shapes) -> str:
    """Write the runtime's syntax. Scalars are left out, since the plugin flavour rejects `x[]`."""
    return ",".join(f"{name}[{','.join(map(_text, shape))}]" for name, shape in shapes.items() if shape)


def check(settings: Settings, model: ModelInfo) -> list[Finding]:
    if "reshape_input" not in settings.options:
        return []
    if model.contexts:
        return [
            _error(
                "a compiled (EPContext) model cannot be reshaped",
                "Remove reshape_input, or compile the original model again with it.",
                code="reshape_on_context",
            )
        ]
    try:
        shapes = parse(settings.options["reshape_input"])
    except ValueError as error:
        return [_error(str(error), _SYNTAX)]
    if not shapes:
        return [_error("it names no input", _SYNTAX)]
    inputs = {tensor.name: tensor for tensor in model.inputs if tensor.kind == "tensor"}
    findings = [_unknown_input(name, list(inputs)) for name in shapes if name not in inputs]
    symbols: dict[str, Bounds] = {}
    for name, shape in shapes.items():
        if name in inputs:
            findings += _check_input(inputs[name], shape, settings, symbols)
    return findings


def _check_input(
    tensor: Tensor, shape: tuple[Bounds, ...], settings: Settings, symbols: dict[str, Bounds]
) -> Iterator[Finding]:
    """Check one input. `symbols` gathers the sizes still open to each named dimension, across inputs."""
    if tensor.shape is None:
        if not shape:
            yield _error(f'"{tensor.name}[]" means a scalar, and the model does not say it is one', _SYNTAX)
        return
    if len(shape) != len(tensor.shape):
        declared = ", ".join("?" if size is None else str(size) for size in tensor.shape)
        yield _error(
            f'"{tensor.name}" has {len(tensor.shape)} dimensions, [{declared}], but is given {len(shape)}',
            "Give a size or a range for each dimension, or leave the input out.",
        )
        return
    for axis, (size, (least, most)) in enumerate(zip(tensor.shape, shape, strict=True)):
        given = f'dimension {axis} of "{tensor.name}" is given as {_text((least, most))}'
        if isinstance(size, int) and size >= 0 and not least <= size <= most:
            yield _error(f"{given}, but it is fixed at {size}", f"Write {size} there.")
        if not isinstance(size, str):
            continue
        if outside := [value for value in settings.dims.get(size, ()) if not least <= value <= most]:
            yield _error(
                f"{given}, but dims.{size} asks for {outside[0]}",
                f"Make the two agree, or remove dims.{size}: reshape_input sets the shapes by itself.",
            )
        low, high = symbols.get(size, (least, most))
        if least > high or most < low:
            yield _error(
                f'{given}, but the same dimension, "{size}", is {_text((low, high))} elsewhere',
                "Give it the same size everywhere.",
            )
        else:
            symbols[size] = max(low, least), min(high, most)


def _entry(text: str) -> tuple[str, object]:
    match = _ENTRY.fullmatch(text)
    if not match or not match[1].strip() or match[1].lstrip().startswith(";"):
        raise ValueError(f'cannot read "{text.strip()}" as NAME[SIZES], with commas between inputs')
    return match[1].strip(), match[2]


def _shape(name: str, sizes: object) -> tuple[Bounds, ...]:
    if isinstance(sizes, str):
        sizes = sizes.split(",") if sizes.strip() else []
    if not isinstance(sizes, list | tuple):
        raise ValueError(f'"{name}" needs a list of sizes')
    return tuple(_bounds(name, size) for size in sizes)


def _bounds(name: str, size: object) -> Bounds:
    match = _SIZE.fullmatch(str(size))
    if not match:
        raise ValueError(f'"{str(size).strip()}" in "{name}" is neither a size nor a range with both ends')
    least, most = int(match[1]), int(match[2] or match[1])
    if least > most:
        raise ValueError(f'the range {least}..{most} in "{name}" runs backwards')
    return least, most


def _text(bounds: Bounds) -> str:
    least, most = bounds
    return str(least) if least == most else f"{least}..{most}"


def _unknown_input(name: str, names: list[str]) -> Finding:
    guess = f' Did you mean "{match}"?' if (match := nearest(name, names)) else ""
    return _error(f'the model has no tensor input named "{name}"', f"It has: {', '.join(names)}.{guess}")


def _error(message: str, hint: str, code: str = "bad_reshape") -> Finding:
    return Finding(code=code, key="options.reshape_input", message=message, hint=hint)
