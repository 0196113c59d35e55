"""From `-I`, `-S`, `-f`, `-F` and `--data_shape` to a session's `dims`, `inputs` and `data`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._perf_test.flags import CommandLine, mistake, warning
from orchestra._perf_test.grammars import ShapeGroups
from orchestra._perf_test.translation import SessionPart
from orchestra._protocol.sessions import Signature
from orchestra.plugin import Finding, Tensor

_Axes = dict[tuple[str, int], int]
"""It holds sizes for dimensions that have no name, by input and axis."""


def data_folders(command: CommandLine) -> list[str]:
    """Find the test data beside the model, when the command needs it."""
    found: list[Path] = []
    if not (command["I"] or _sends_no_input(command)):
        with contextlib.suppress(OSError):
            files = Path(command.model).absolute().parent.glob("*/input*[0-9].pb")
            found = list({file.parent for file in files})
    return sorted(map(str, found), key=lambda path: re.sub(r"[0-9]+", lambda n: n[0].zfill(20), path))


def group_titles(shapes: ShapeGroups) -> list[str]:
    return [
        " ".join(f"{name}:[{','.join(map(str, shape))}]" for name, shape in group.items())
        for group in _groups(shapes)
    ]


def input_part(command: CommandLine, model: Signature, reshaped: Collection[str]) -> SessionPart:
    """Give the keys for the inputs. The provider's options decide the shapes of those in `reshaped`."""
    part, axes = _fixed(command, model)
    names = [tensor.name for tensor in model.inputs]
    for name in command["data_shape"]:
        if name not in names:
            raise RefusedError(
                mistake("data_shape", f'the model has no input named "{name}"\n{suggest(name, names)}')
            )
    if command["I"] or _sends_no_input(command):
        return part + _generated(command, model, part.keys["dims"], axes, {*reshaped, *model.restricted})
    if axes:
        raise RefusedError(
            mistake("F", "a dimension that has no name can be set only for generated inputs\nAdd -I.")
        )
    return part + SessionPart({"data": _recorded(command, model)})


def _sends_no_input(command: CommandLine) -> bool:
    return bool(command["n"] or command["compile_only"])


def _groups(shapes: ShapeGroups) -> list[dict[str, list[int]]]:
    return [dict(zip(shapes, group, strict=True)) for group in zip(*shapes.values(), strict=True)]


def _fixed(command: CommandLine, model: Signature) -> tuple[SessionPart, _Axes]:
    dims: dict[str, int] = dict(command["f"])
    axes: _Axes = {}
    findings: list[Finding] = []
    for wanted, size in command["F"].items():
        places = [
            (tensor.name, axis, (tensor.shape or ())[axis])
            for tensor in model.inputs
            for axis, denotation in enumerate(model.denotations[tensor.name])
            if denotation.lower() == wanted.lower()
        ]
        if not places:
            known = sorted(
                {each for denotations in model.denotations.values() for each in denotations} - {""}
            )
            raise RefusedError(
                mistake("F", f'no dimension has the denotation "{wanted}"\n{suggest(wanted, known)}')
            )
        for name, axis, declared in places:
            if declared is None:
                axes[name, axis] = size
                message = (
                    f'axis {axis} of "{name}" has no name, so it is fed {size} but stays free in the session'
                )
                findings.append(warning("F", message, "not_fixed"))
            elif (
                other := declared if isinstance(declared, int) else dims.setdefault(declared, size)
            ) != size:
                raise RefusedError(
                    mistake("F", f'{wanted} cannot be {size}: axis {axis} of "{name}" is {other}')
                )
    announcements = [
        f"Overriding dimension with {by}, {name}, to {size}"
        for flag, by in (("f", "name"), ("F", "denotation"))
        for name, size in command[flag].items()
    ]
    return SessionPart({"dims": dims}, tuple(findings), tuple(announcements)), axes


def _generated(
    command: CommandLine, model: Signature, fixed: Mapping[str, int], axes: _Axes, reshaped: Collection[str]
) -> SessionPart:
    """Every free dimension that nothing settles is 1, and stays free in the session."""
    shapes: ShapeGroups = command["data_shape"]
    decided = {name for t in model.inputs if t.name in reshaped for name in _named(t)}
    settled = {*fixed, *decided, *(name for t in model.inputs if t.name in shapes for name in _named(t))}
    inputs: dict[str, dict[str, Any]] = {name: {"shapes": listed} for name, listed in shapes.items()}
    dims: dict[str, list[int]] = {}
    findings = []
    for tensor in model.inputs:
        if command["S"] < 0 and tensor.kind == "tensor":
            inputs.setdefault(tensor.name, {})["value"] = "" if tensor.dtype == "string" else 0
        if tensor.name in shapes or tensor.name in reshaped or tensor.kind == "map":
            continue
        dims |= {name: [1] for name in _named(tensor) if name not in settled}
        unnamed = [axis for axis, size in enumerate(tensor.shape or ()) if size is None]
        if unnamed and decided.isdisjoint(_named(tensor)):
            inputs.setdefault(tensor.name, {})["shapes"] = [
                _shape(tensor, {**_sizes_in(group, model), **fixed}, axes)
                for group in _groups(shapes) or [{}]
            ]
        if shapes and (unnamed or not settled.issuperset(_named(tensor))):
            findings.append(
                warning(
                    "data_shape", f'"{tensor.name}" is left out, so its own free dimensions are 1', "assumed"
                )
            )
    return SessionPart({"dims": dims, "inputs": inputs}, tuple(findings))


def _named(tensor: Tensor) -> list[str]:
    return [size for size in tensor.shape or () if isinstance(size, str)]


def _sizes_in(group: Mapping[str, list[int]], model: Signature) -> dict[str, int]:
    return {
        declared: size
        for tensor in model.inputs
        for declared, size in zip(tensor.shape or (), group.get(tensor.name, ()), strict=False)
        if isinstance(declared, str)
    }


def _shape(tensor: Tensor, named: Mapping[str, int], axes: _Axes) -> list[int]:
    return [
        axes.get((tensor.name, axis), 1)
        if size is None
        else named.get(size, 1)
        if isinstance(size, str)
        else size
        for axis, size in enumerate(tensor.shape or ())
    ]


def _recorded(command: CommandLine, model: Signature) -> list[str]:
    if not model.data_shapes:
        message = (
            f"there is no test data for {command.model}: no folder beside it holds input_0.pb or input0.pb"
        )
        raise refusal("no_test_data", message, hint="Add -I to generate inputs.")
    chosen = []
    for group, title in zip(_groups(command["data_shape"]), group_titles(command["data_shape"]), strict=True):
        matches = (path for path, shapes in model.data_shapes.items() if shapes | group == shapes)
        if (path := next(matches, None)) is None:
            raise RefusedError(
                mistake("data_shape", f"no test data has the shapes {title}\nAdd -I to generate them.")
            )
        chosen.append(path)
    return chosen or list(model.data_shapes)
