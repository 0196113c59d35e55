"""Saying what was assumed about the inputs: as lines to print, and as config tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orchestra._preparer.inputs.roles import Fill, is_integer
from orchestra._preparer.inputs.shapes import Sizes, Solver, show
from orchestra._preparer.inputs.stored import DataSet, Stored
from orchestra.plugin import Finding, Tensor


def describe(
    generated: Sequence[Tensor],
    solver: Solver,
    guessed: Mapping[str, Fill],
    shapes: Mapping[str, Sizes],
    shaped_by_user: set[str],
) -> tuple[list[Finding], dict[str, Any]]:
    fed = {tensor.name for tensor in generated}
    dims = {
        name: size
        for name, size in solver.assumed.items()
        if isinstance(name, str) and any(tensor.name in fed for tensor, _ in solver.places[name])
    }
    lines = [_note(f"dims.{name}", f"{name} = {size} ({solver.notes[name]})") for name, size in dims.items()]
    tables: dict[str, dict[str, Any]] = {}
    for tensor in generated:
        name, table = tensor.name, dict[str, Any]()
        notes = [
            note for place, note in solver.notes.items() if isinstance(place, tuple) and place[0] == name
        ]
        unnamed = tensor.shape is None or None in tensor.shape
        if unnamed and name in shapes and name not in shaped_by_user:
            note = max(notes, key=len, default="to match the other inputs")
            lines.append(_note(f"inputs.{name}.shape", f"{name}: shape {show(shapes[name])} ({note})"))
            table["shape"] = list(shapes[name])
        if fill := guessed.get(name):
            reason = f" ({fill.reason})" if fill.reason else ""
            lines.append(_note(f"inputs.{name}", f"{name}: {_values(tensor, fill)}{reason}"))
            table |= _table(tensor, fill)
        if table:
            tables[name] = table
    return lines, {key: table for key, table in (("dims", dims), ("inputs", tables)) if table}


def out_of_bounds(fills: Mapping[str, Fill], chosen: Mapping[str, Fill | Stored]) -> list[Finding]:
    findings = []
    for name, source in chosen.items():
        fill = fills.get(name)
        if isinstance(source, Fill) and fill and fill.indexes and fill.range:
            highest = np.max(source.range or source.value, initial=0)
            if highest > fill.range[1]:
                message = (
                    f"{name}: {highest} is past the table that it indexes, which ends at {fill.range[1]}"
                )
                hint = "Some providers fail on such an index, and others give a wrong answer."
                key = f"inputs.{name}"
                findings.append(
                    Finding(
                        code="index_out_of_range", message=message, severity="warning", key=key, hint=hint
                    )
                )
    return findings


def data_notes(sets: Sequence[DataSet], unused: Sequence[Path], replaced: Sequence[str]) -> list[Finding]:
    repeated = {name: file for data in sets for name, file in data.inputs.items() if file.repeated}
    messages = [
        f"{name}: one element repeated to {show(file.shape or ())} (the graph never reads its values)"
        for name, file in repeated.items()
    ]
    if replaced and any(data.outputs for data in sets):
        messages.append(f"the recorded outputs are not used, since inputs.{replaced[0]} replaces data")
    notes = [_note("data", message) for message in messages]
    if replaced and sets and all(name in replaced for data in sets for name in data.inputs):
        message = f"none of its values is used, since inputs replaces {', '.join(replaced)}"
        hint = "Data sets its own shapes. To run on it, remove those tables from inputs."
        notes.append(Finding(code="not_used", severity="warning", key="data", message=message, hint=hint))
    if unused:
        message = f"{unused[0]} is not used" + f", nor are {len(unused) - 1} more" * (len(unused) > 1)
        hint = "A folder gives its .pb files, or else its test_data_set_N folders, or else its arrays."
        notes.append(Finding(code="not_used", severity="warning", key="data", message=message, hint=hint))
    return notes


def all_empty(generated: Sequence[Tensor], feeds: Sequence[Mapping[str, Sizes]]) -> list[Finding]:
    """One empty input is usual, as a decoder's past is."""
    for shapes in feeds if generated else ():
        if shapes and all(0 in shape for shape in shapes.values()):
            name, shape = next(iter(shapes.items()))
            message = (
                f"every input is empty ({name} is {show(shape)}), so there may be no work to time or check"
            )
            return [Finding(code="empty_inputs", severity="warning", message=message)]
    return []


def _table(tensor: Tensor, fill: Fill) -> dict[str, Any]:
    """Rules that follow another input's size are left out, so that they still do once `dims` is edited."""
    if fill.value is not None:
        return {"value": fill.value}
    as_range = tensor.kind != "map" and not fill.counts_up and (is_integer(tensor.dtype) or not fill.indexes)
    return {"range": list(fill.range)} if fill.range and as_range else {}


def _values(tensor: Tensor, fill: Fill) -> str:
    if fill.length_of:
        return f"the size of axis {fill.length_of[1]} of {fill.length_of[0]}"
    if fill.counts_up:
        return "counting up"
    if fill.value is not None:
        return str(fill.value) if isinstance(fill.value, list) else f"all {fill.value}"
    whole = is_integer(tensor.dtype) or fill.indexes or fill.index_into
    noun = {"string": "words", "bool": "booleans"}.get(tensor.dtype, "integers" if whole else "numbers")
    text = f"random {noun}" + (f" in {fill.range[0]}..{fill.range[1]}" if fill.range else "")
    return text if tensor.kind == "tensor" else f"a {tensor.kind} of {text}"


def _note(key: str, message: str) -> Finding:
    return Finding(code="assumed_input", message=message, severity="info", key=key)
