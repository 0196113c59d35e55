"""Optimisation profiles: the least, usual and greatest shape that an engine is built for.

The runtime drops a partial or misspelt profile with at most a line in its log.
"""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

from orchestra.plugin import Finding, ModelInfo, Settings, Tensor, nearest

Shape = tuple[int, ...]
Shapes = dict[str, Shape]

_SIZE = re.compile(r"[0-9]{1,9}")
# The runtime ends a name at its first colon, and an entry at its first comma.
_NAME = re.compile(r"[^:,]+")
_SYNTAX = 'Give a shape for each dynamic input, as in { x = [1, 3], y = [1] } or "x:1x3,y:1".'


def parse(value: object) -> Shapes:
    """Take the runtime's own syntax or a table. Raise ValueError, worded for the user, for a mistake."""
    if isinstance(value, str):
        entries = [(name.strip(), sizes) for name, _, sizes in (e.rpartition(":") for e in value.split(","))]
    elif isinstance(value, Mapping) and value:
        entries = list(value.items())
    else:
        raise ValueError("it must be text or a table of shapes")
    shapes: Shapes = {}
    for name, sizes in entries:
        if not name:
            raise ValueError(f'cannot read "{sizes}" as NAME:SIZES')
        if not _NAME.fullmatch(name):
            raise ValueError(f'the runtime cannot give "{name}" a profile: a name may hold no colon or comma')
        if name in shapes:
            raise ValueError(f'"{name}" is given twice, and the provider only ever uses the first profile')
        parts = sizes.split("x") if isinstance(sizes, str) else sizes
        if not (
            isinstance(parts, list | tuple) and parts and all(_SIZE.fullmatch(str(n).strip()) for n in parts)
        ):
            raise ValueError(f'the shape of "{name}" must be whole numbers, not {sizes!r}')
        shapes[name] = tuple(map(int, parts))
    return shapes


def write(shapes: Shapes) -> str:
    return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())


class Profiles:
    """The rules of a profile, under one provider's names for its least, usual and greatest shapes."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = options
        self._min, self._opt, self._max = options

    def strings(self, settings: Settings, model: ModelInfo) -> dict[str, str]:
        """Write the profile's options. A compiled model gets none, since its engine holds its profile."""
        profile = self._given(settings) or self._derived(settings, model)
        return {option: "" if model.contexts else write(shapes) for option, shapes in profile.items()}

    def bounds(self, settings: Settings) -> dict[str, tuple[tuple[int, int], ...]]:
        given = self._given(settings)
        return {
            name: tuple(zip(least, given[self._max][name], strict=True))
            for name, least in given.get(self._min, {}).items()
            if name not in settings.options.get("inner_tensors", ())
        }

    def builds_late(self, settings: Settings, model: ModelInfo) -> bool:
        """Say whether the engine is built in the first request, and again whenever a shape outgrows it."""
        has_profile = self._given(settings) or self._derived(settings, model)
        return bool(_dynamic(settings, model)) and not has_profile and not model.contexts

    def check(self, settings: Settings, model: ModelInfo) -> list[Finding]:
        given, findings = {}, []
        for option in filter(settings.options.__contains__, self._options):
            try:
                given[option] = parse(settings.options[option])
            except ValueError as error:
                findings.append(_error(option, str(error), _SYNTAX))
        if findings:
            return findings
        named = {name for shapes in given.values() for name in shapes}
        if idle := [name for name in settings.options.get("inner_tensors", ()) if name not in named]:
            hint = "Give its shapes in the three profile options, or remove it."
            findings.append(_error("inner_tensors", f'no profile names "{idle[0]}"', hint))
        if not given:
            return findings or self._announce(settings, model)
        if missing := [option for option in self._options if option not in given]:
            hint = "Give all three, or none and a list in dims."
            return [
                _error(
                    next(iter(given)), f"the runtime drops a profile without {' and '.join(missing)}", hint
                )
            ]
        findings += self._check_names(given, settings, model)
        if findings:
            return findings
        for tensor in model.inputs:
            if tensor.name in given[self._min]:
                findings += self._check_input(
                    tensor, [given[option][tensor.name] for option in self._options], settings
                )
        if model.contexts:
            message = (
                "a compiled model keeps the profile that it was built with; this one only bounds the inputs"
            )
            findings.append(
                Finding(
                    code="ignored_option", severity="warning", key=f"options.{self._min}", message=message
                )
            )
        return findings

    def _given(self, settings: Settings) -> dict[str, Shapes]:
        return {
            option: parse(settings.options[option]) for option in self._options if option in settings.options
        }

    def _derived(self, settings: Settings, model: ModelInfo) -> dict[str, Shapes]:
        """Make the profile that just covers the shapes to be fed, when `dims` keeps a dimension dynamic."""
        all_fixed = set(settings.dims) <= set(settings.fixed_dims)
        if all_fixed or not settings.options.get("derive_profiles", True):
            return {}
        fed = {
            name: [feed[name] for feed in model.feeds if name in feed] for name in _dynamic(settings, model)
        }
        if not fed or not all(
            _NAME.fullmatch(name) and all(shapes) and len(set(map(len, shapes))) == 1
            for name, shapes in fed.items()
        ):
            return {}
        axes = {
            name: [sorted(set(sizes)) for sizes in zip(*shapes, strict=True)] for name, shapes in fed.items()
        }
        return {
            self._min: {name: tuple(map(min, sizes)) for name, sizes in axes.items()},
            self._opt: {name: tuple(map(statistics.median_high, sizes)) for name, sizes in axes.items()},
            self._max: {name: tuple(map(max, sizes)) for name, sizes in axes.items()},
        }

    def _announce(self, settings: Settings, model: ModelInfo) -> list[Finding]:
        if self.builds_late(settings, model):
            return [
                Finding(
                    code="no_profile",
                    severity="info",
                    key="dims",
                    message=f'"{_dynamic(settings, model)[0]}" is dynamic and has no profile, so TensorRT '
                    "builds its engine in the first requests, under request_timeout, and not while loading",
                    hint="Set dims, or the three profile options.",
                )
            ]
        if model.contexts or not (derived := self._derived(settings, model)):
            return []
        return [
            Finding(
                code="derived_profile",
                severity="info",
                key="dims",
                message=f"the engine's profile comes from dims, and is tuned for {write(derived[self._opt])}",
                hint="If TensorRT splits the graph and asks for more profiles, set derive_profiles = false.",
            )
        ]

    def _check_names(
        self, given: Mapping[str, Shapes], settings: Settings, model: ModelInfo
    ) -> Iterator[Finding]:
        inputs = [tensor.name for tensor in model.inputs]
        named = dict.fromkeys(name for shapes in given.values() for name in shapes)
        for name in dict.fromkeys([*named, *_dynamic(settings, model)]):
            lacking = [option for option in self._options if name not in given[option]]
            ranks = {len(shapes[name]) for shapes in given.values() if name in shapes}
            option = next(option for option in self._options if option not in lacking or name not in named)
            if name not in inputs and name not in settings.options.get("inner_tensors", ()):
                guess = f' Did you mean "{match}"?' if (match := nearest(name, inputs)) else ""
                hint = f"It has: {', '.join(inputs)}.{guess} List a tensor inside the graph in inner_tensors."
                yield _error(option, f'the model has no input named "{name}"', hint)
            elif lacking:
                yield _error(lacking[0], f'"{name}" is missing', "Give every dynamic input all three shapes.")
            elif len(ranks) > 1:
                yield _error(option, f'the three shapes of "{name}" differ in rank', _SYNTAX)

    def _check_input(self, tensor: Tensor, shapes: Sequence[Shape], settings: Settings) -> Iterator[Finding]:
        declared = (None,) * len(shapes[0]) if tensor.shape is None else tensor.shape
        if len(declared) != len(shapes[0]):
            message = f'"{tensor.name}" has {len(declared)} dimensions, but is given {len(shapes[0])}'
            yield _error(self._min, message, _SYNTAX)
            return
        for axis, (size, least, usual, most) in enumerate(zip(declared, *shapes, strict=True)):
            given = f'dimension {axis} of "{tensor.name}" is given as {least}, {usual} and {most}'
            asked = settings.dims.get(size, ()) if isinstance(size, str) else ()
            fixed = settings.fixed_dims.get(size) if isinstance(size, str) else size
            if not least <= usual <= most:
                yield _error(
                    self._opt, f"{given}, which are out of order", "They must hold min <= opt <= max."
                )
            elif outside := [value for value in asked if not least <= value <= most]:
                message = f"{given}, but dims.{size} asks for {outside[0]}"
                yield _error(self._min if outside[0] < least else self._max, message, "Make the two agree.")
            elif fixed is not None and fixed >= 0 and (least, most) != (fixed, fixed):
                other = f", or keep it dynamic with dims.{size} = [{fixed}]" if asked else ""
                hint = f"Write {fixed} in all three{other}."
                yield _error(
                    self._min if least != fixed else self._max, f"{given}, but it is fixed at {fixed}", hint
                )


def _dynamic(settings: Settings, model: ModelInfo) -> list[str]:
    def is_free(size: int | str | None) -> bool:
        return size not in settings.fixed_dims and not (isinstance(size, int) and size >= 0)

    tensors = [tensor for tensor in model.inputs if tensor.kind == "tensor"]
    return [tensor.name for tensor in tensors if tensor.shape is None or any(map(is_free, tensor.shape))]


def _error(option: str, message: str, hint: str) -> Finding:
    return Finding(code="bad_profile", key=f"options.{option}", message=message, hint=hint)
