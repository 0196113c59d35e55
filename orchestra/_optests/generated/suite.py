"""Choosing and drawing the tests. Each depends only on the seed, its operator and its number."""

from __future__ import annotations

import functools
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import onnx

from orchestra._data.convert import type_name
from orchestra._optests.generated.building import build
from orchestra._optests.generated.coverage import Coverage
from orchestra._optests.generated.draft import OPSET, Draft, Values
from orchestra._optests.generated.operators import CHOICES, OPERATORS, TESTS_FOR_EACH_WEIGHT, TYPES
from orchestra._optests.specimen import Arrays, InvalidModelError, Specimen, second_opinion

_ATTEMPTS = 3
_DRAFTS_FOR_EACH_WEIGHT, _MOST_DRAFTS = 4, 16
_Variant = tuple[str, Values]
_FLOAT_VALUES: tuple[Values, ...] = ("plain", "qdq", "ties", "edges", "nan", "empty")


@dataclass(frozen=True)
class GeneratedTest:
    id: str
    specimen: Specimen
    expected: Arrays
    unspecified: str
    """Why the specification does not define the answer, if it does not."""


def places(count: int | None, only: Sequence[str]) -> list[tuple[str, int]]:
    """Give the operator and the number of each test. A larger count only adds to them."""
    names = [name for name in OPERATORS if not only or any(_may_select(glob, name) for glob in only)]
    if count is None:
        count = TESTS_FOR_EACH_WEIGHT * sum(OPERATORS[name].weight for name in names)
    heaviest = max((OPERATORS[name].weight for name in names), default=0)
    turn = [name for level in range(heaviest) for name in names if OPERATORS[name].weight > level]
    counts = Counter(turn[index % len(turn)] for index in range(count if turn else 0))
    return [(name, number) for name in sorted(counts) for number in range(counts[name])]


def _may_select(glob: str, operator: str) -> bool:
    return glob.startswith("*") or fnmatchcase(operator, glob.partition("/")[0])


def generate(name: str, seed: int, start: int = 0) -> Iterator[GeneratedTest | None]:
    """Give an operator's tests from number `start` on. None stands for one that could not be drawn."""
    coverage = Coverage()
    for number in itertools.count():
        rng = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
        variant = _variant(name, number, seed)
        count = min(_DRAFTS_FOR_EACH_WEIGHT * OPERATORS[name].weight, _MOST_DRAFTS)
        best = coverage.choose(list(_drafts(name, [variant] * count, rng)))[:_ATTEMPTS]
        if number >= start:
            others = _drafts(name, [*_variants(name)[:1] * _ATTEMPTS, *_variants(name)], rng)
            yield _first_valid(name, itertools.chain(best, others), f"{seed}-{number}")


def _first_valid(name: str, drafts: Iterable[Draft], suffix: str) -> GeneratedTest | None:
    """Take the first that ONNX's shape inference and the CPU provider accept."""
    for draft in drafts:
        try:
            specimen = build(name, draft)
            expected = specimen.settle(with_shapes=not draft.unspecified)
            if draft.values == "qdq":
                specimen = build(name, draft, expected, copies=OPERATORS[name].copies)
                expected = specimen.settle(with_shapes=not draft.unspecified)
        except (InvalidModelError, ValueError, OverflowError):
            continue
        test_id = f"{name}/{type_name(draft.dtype)}/{draft.values}-{suffix}"
        return GeneratedTest(test_id, specimen, expected, _unspecified(name, draft, specimen, expected))
    return None


@functools.cache
def _variants(name: str) -> list[_Variant]:
    schema = onnx.defs.get_schema(name, OPSET)
    allowed = schema.inputs[OPERATORS[name].typed_input].types
    variants: list[_Variant] = []
    for dtype in (dtype for dtype in TYPES if f"tensor({dtype})" in allowed):
        if dtype == "float":
            variants += [(dtype, values) for values in _FLOAT_VALUES]
        elif dtype in ("float16", "bool"):
            variants.append((dtype, "plain"))
        elif dtype.endswith("int8"):
            variants += [(dtype, "plain"), (dtype, "edges")]
        else:
            variants.append((dtype, "edges"))
    return variants


def _variant(name: str, number: int, seed: int) -> _Variant:
    """Every variant has its turn. After that, an operator with many attributes gets mostly the plainest."""
    plainest, *others = _variants(name)
    order = np.random.default_rng([seed, zlib.crc32(name.encode())]).permutation(len(others))
    variants = [plainest, *(others[index] for index in order)]
    # A provider that fails on one empty tensor tends to fail on all, often by crashing, which is slow.
    repeated = [variant for variant in variants if variant[1] != "empty"]
    if number < len(variants):
        return variants[number]
    turn, rest = divmod(2 * (number - len(variants)), max(2, OPERATORS[name].weight))
    return repeated[turn % len(repeated)] if rest < 2 else plainest


def _drafts(name: str, variants: Iterable[_Variant], rng: np.random.Generator) -> Iterator[Draft]:
    operator = OPERATORS[name]
    for dtype, values in variants:
        draft = Draft(rng, dtype, values, operator.domain, operator.copies)
        for attribute, choices in _attributes(name):
            if attribute.required or draft.chance(0.8):
                draft.attributes[attribute.name] = draft.pick(choices)
        try:
            operator.operands(draft)
        except (ValueError, OverflowError):  # An empty axis has no index to draw, say.
            continue
        if values == "empty" and all(operand.array.size for operand in draft.operands if operand):
            draft.values = "plain"
        draft.defaults = {key: value for key, value in _defaults(name).items() if key not in draft.attributes}
        yield draft


@functools.cache
def _attributes(name: str) -> list[tuple[onnx.defs.OpSchema.Attribute, Sequence[Any]]]:
    """Give those that have values to choose from, with the values."""
    choices = CHOICES | dict(OPERATORS[name].choices)
    attributes = sorted(onnx.defs.get_schema(name, OPSET).attributes.items())
    return [(attribute, choices[key]) for key, attribute in attributes if key in choices]


@functools.cache
def _defaults(name: str) -> dict[str, Any]:
    declared = (attribute.default_value for attribute, _ in _attributes(name))
    values = {each.name: onnx.helper.get_attribute_value(each) for each in declared if each.type}
    return {key: value.decode() if isinstance(value, bytes) else value for key, value in values.items()}


def _unspecified(name: str, draft: Draft, specimen: Specimen, expected: Arrays) -> str:
    operator = OPERATORS[name]
    if operator.copies or draft.unspecified:
        return draft.unspecified
    data = {f"x{index}": each.array for index, each in enumerate(draft.operands) if each and each.data}
    if not all(np.isfinite(array).all() for array in (*data.values(), *expected.values())):
        return f"the specification does not say what {name} makes of NaN and infinity"
    from_nothing = not all(a.size for a in data.values()) and any(a.size for a in expected.values())
    if from_nothing and not operator.empty_defined:
        return f"the specification does not say what {name} makes of no elements"
    if not (operator.overflows and draft.dtype.kind in "iu"):
        return ""
    widened = {key: array.astype(np.float64) for key, array in data.items()}
    limits = np.iinfo(draft.dtype)
    for exact in (second_opinion(specimen, widened) or {}).values():
        if not limits.min <= exact.min(initial=0) <= exact.max(initial=0) <= limits.max:
            return "the specification does not define integer overflow"
        if name == "ReduceL2" and exact.max(initial=0) ** 2 > limits.max:  # The sum is of that type too.
            return "the specification does not define integer overflow"
        if name != "Div" and (exact != np.round(exact)).any():  # Div truncates.
            return f"the specification does not say how {name} rounds to an integer"
    return ""
