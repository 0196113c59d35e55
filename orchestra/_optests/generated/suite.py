"""Choosing and drawing the tests. Each depends only on the seed, its operator and its number."""

from __future__ import annotations

import functools
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import onnx

from orchestra._optests.generated.building import build
from orchestra._optests.generated.draft import Draft, Values
from orchestra._optests.generated.operators import CHOICES, OPERATORS, TESTS_FOR_EACH_WEIGHT, TYPES
from orchestra._optests.specimen import Arrays, InvalidModelError, Specimen, second_opinion

_ATTEMPTS = 4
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


def generate(name: str, number: int, seed: int) -> GeneratedTest | None:
    """Draw until ONNX's shape inference and the CPU provider accept the model."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
    for dtype, values in _attempts(name, number, seed, rng):
        try:
            draft = Draft(rng, dtype, values, OPERATORS[name].domain, OPERATORS[name].copies)
            specimen, expected = _draw(name, draft)
        except (InvalidModelError, ValueError, OverflowError):  # An empty axis has no index to draw, say.
            continue
        test_id = f"{name}/{dtype}/{values}-{seed}-{number}"
        return GeneratedTest(test_id, specimen, expected, _unspecified(name, draft, specimen, expected))
    return None


@functools.cache
def _variants(name: str) -> list[_Variant]:
    schema = onnx.defs.get_schema(name, OPERATORS[name].opset)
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


def _attempts(name: str, number: int, seed: int, rng: np.random.Generator) -> Iterator[_Variant]:
    """Every variant has its turn. After that, an operator with many attributes gets mostly the plainest."""
    plainest, *others = _variants(name)
    order = np.random.default_rng([seed, zlib.crc32(name.encode())]).permutation(len(others))
    variants = [plainest, *(others[index] for index in order)]
    # A provider that fails on one empty tensor tends to fail on all, often by crashing, which is slow.
    repeated = [variant for variant in variants if variant[1] != "empty"]
    if number < len(variants):
        yield from [variants[number]] * 2
    elif rng.random() < 2 / OPERATORS[name].weight:
        yield from [repeated[number % len(repeated)]] * 2
    yield from [plainest] * _ATTEMPTS
    yield from variants


def _draw(name: str, draft: Draft) -> tuple[Specimen, Arrays]:
    operator = OPERATORS[name]
    for key, attribute in sorted(onnx.defs.get_schema(name, operator.opset).attributes.items()):
        choices = operator.choices.get(key) or CHOICES.get(key)
        if choices and (attribute.required or draft.chance(0.8)):
            draft.attributes[key] = draft.pick(choices)
    operator.operands(draft)
    specimen = build(name, draft)
    expected = specimen.settle()
    if draft.values == "qdq":
        specimen = build(name, draft, expected, copies=operator.copies)
        expected = specimen.settle()
    return specimen, expected


def _unspecified(name: str, draft: Draft, specimen: Specimen, expected: Arrays) -> str:
    operator = OPERATORS[name]
    if operator.copies:
        return ""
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
        if name != "Div" and (exact != np.round(exact)).any():  # Div truncates.
            return f"the specification does not say how {name} rounds to an integer"
    return ""
