"""Saying what was assumed about the inputs: as lines to print, and as config tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orchestra._data.sets import DataSet
from orchestra._data.stored import StoredValue
from orchestra._graph.index import is_integer
from orchestra._inputs.axes.terms import Dimension, title
from orchestra._inputs.fill import Fill
from orchestra._inputs.guesses import GuessedSize
from orchestra._inputs.shapes import Sizes, Solution, Solver, show
from orchestra.plugin import Finding, Tensor

_MOST_SIZES_LISTED = 8
_MOST_WARNINGS = 20


def describe(
    generated: Sequence[Tensor],
    solver: Solver,
    solutions: Sequence[Solution],
    guessed: Mapping[str, Fill],
    shaped_by_user: set[str],
) -> tuple[list[Finding], dict[str, Any]]:
    fed = {tensor.name for tensor in generated}
    chosen: dict[Dimension, dict[int, GuessedSize]] = {}
    for solution in solutions:
        for dimension, choice in solution.choices.items():
            if choice.basis != "given" and any(tensor.name in fed for tensor, _ in solver.places[dimension]):
                chosen.setdefault(dimension, {})[choice.size] = choice
    lines, dims = [], {}
    for dimension, choices in chosen.items():
        if isinstance(dimension, str):
            first = next(iter(choices.values()))
            lines.append(_note(f"dims.{dimension}", f"{dimension} = {_listed(list(choices))} ({first.note})"))
            if len(choices) == 1 and first.basis != "follows":
                dims[dimension] = first.size
    tables: dict[str, dict[str, Any]] = {}
    for tensor in generated:
        name, table = tensor.name, dict[str, Any]()
        unnamed = tensor.shape is None or None in tensor.shape
        if unnamed and tensor.kind == "tensor" and name not in shaped_by_user:
            shape = solutions[0].shapes[name]
            notes = [c.note for axis in range(len(shape)) for c in chosen.get((name, axis), {}).values()]
            note = "; ".join(dict.fromkeys(notes)) or "to match the other inputs"
            lines.append(_note(f"inputs.{name}.shape", f"{name}: shape {show(shape)} ({note})"))
            table["shape"] = list(shape)
        if fill := guessed.get(name):
            reason = f" ({fill.reason})" if fill.reason else ""
            lines.append(_note(f"inputs.{name}", f"{name}: {_values(tensor, fill)}{reason}"))
            table |= _table(tensor, fill)
        if table:
            tables[name] = table
    return lines, {key: table for key, table in (("dims", dims), ("inputs", tables)) if table}


def _listed(sizes: Sequence[int]) -> str:
    shown = ", ".join(map(str, sizes[:_MOST_SIZES_LISTED]))
    return (
        shown if len(sizes) <= _MOST_SIZES_LISTED else f"{shown} and {len(sizes) - _MOST_SIZES_LISTED:,} more"
    )


def broken_sums(solver: Solver, solutions: Sequence[Solution]) -> list[Finding]:
    """Warn of sizes that the model says are tied, and are not. A runtime may run them without complaint."""
    stated = [equation for equation in solver.relations.equations if equation.stated]
    for choices in (solution.choices for solution in solutions):
        known = {dimension: choice.size for dimension, choice in choices.items()}
        for equation in stated:
            if equation.broken(known) and (subject := equation.result) and choices[subject].key != "data":
                others = sorted(f"{title(each)} = {known[each]}" for each in equation.dimensions - {subject})
                message = f"{title(subject)} = {known[subject]} does not agree with {' and '.join(others)}"
                hint = (
                    f"Leave it out, and it is derived ({equation.why}). A short mask leaves a cache unread."
                )
                key = choices[subject].key
                return [
                    Finding(code="sizes_disagree", severity="warning", key=key, message=message, hint=hint)
                ]
    return []


def out_of_bounds(fills: Mapping[str, Fill], chosen: Mapping[str, Fill | StoredValue]) -> list[Finding]:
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


def data_notes(sets: Sequence[DataSet]) -> list[Finding]:
    repeated = {name: file for data in sets for name, file in data.inputs.items() if file.repeated}
    messages = [
        f"{name}: one element repeated to {show(file.shape or ())} (the graph never reads its values)"
        for name, file in repeated.items()
    ]
    notes = [_note("data", message) for message in messages]
    notes += [warning for data in sets for warning in data.warnings][:_MOST_WARNINGS]
    notes += [data.incomplete for data in sets if data.incomplete][:_MOST_WARNINGS]
    return notes


def all_empty(generated: Sequence[Tensor], feeds: Sequence[Mapping[str, Sizes]]) -> list[Finding]:
    """One empty input is usual, as a decoder's past is."""
    if not generated:
        return []
    for shapes in feeds:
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
        places = [place for place in (fill.after, fill.length_of) if place]
        text = "the size of " + " plus that of ".join(map(title, places))
        return f"{text}, {'less' if fill.offset < 0 else 'plus'} {abs(fill.offset)}" if fill.offset else text
    if fill.sides_of:
        return f"the {'height and width' if len(fill.sides_of) == 2 else 'shape'} of {fill.sides_of[0][0]}"
    if fill.tells_of:
        return "true when there is a past, and false when it is empty"
    if fill.counts_up:
        return "counting up from the length of the past" if fill.after else "counting up"
    if fill.value is not None:
        one = isinstance(fill.value, list) or tensor.shape == ()
        return str(fill.value) if one else f"all {fill.value}"
    whole = is_integer(tensor.dtype) or fill.indexes or fill.index_into
    noun = {"string": "words", "bool": "booleans"}.get(tensor.dtype, "integers" if whole else "numbers")
    text = f"random {noun}" + (f" in {fill.range[0]}..{fill.range[1]}" if fill.range else "")
    return text if tensor.kind == "tensor" else f"a {tensor.kind} of {text}"


def _note(key: str, message: str) -> Finding:
    return Finding(code="assumed_input", message=message, severity="info", key=key)
