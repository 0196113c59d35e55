"""The names of a model's classes, and which of them a label means."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._data.exporter import CONFIG, Exporter
from orchestra._data.sample import Sample
from orchestra._data.tables import numbered_lines, read_text
from orchestra.plugin import Finding

_MOST_NAMED = 5
_HINT = "Set classes to a list of the model's classes in the order of its scores, or a file with one a line."


def class_names(given: list[str] | str | None, exporter: Exporter) -> tuple[str, ...]:
    if isinstance(given, list):
        return tuple(given)
    if given is None:
        settings = exporter.settings(CONFIG)
        return _from_json(settings.get("id2label") or settings.get("label_names")) or ()
    text = read_text(Path(given), [], "classes")
    names: tuple[str, ...] | None
    if given.lower().endswith(".json"):
        try:
            names = _from_json(json.loads(text))
        except (ValueError, RecursionError):
            names = None
    else:
        names = tuple(line for _, line in numbered_lines(text))
    if not names:
        hint = "Give a name on each line, or JSON: a list, or names by their numbers from 0."
        raise refusal("data_labels", f"{given} lists no classes", key="classes", hint=hint)
    return names


def _from_json(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, dict):
        value = value.get("id2label", value)
    if isinstance(value, dict):
        value = [value.get(str(index)) for index in range(len(value))]
    if not isinstance(value, list) or None in value:
        return None
    # Keras's index of ImageNet gives each class as ["n01440764", "tench"].
    return tuple(", ".join(map(str, name)) if isinstance(name, list) else str(name) for name in value)


def class_indices(samples: Sequence[Sample], classes: Sequence[str]) -> list[int]:
    """A label is a class's name, one of the synonyms that it lists, or else its number from 0."""
    exact: dict[str, list[int]] = {}
    names: dict[str, list[int]] = {}
    synonyms: dict[str, list[int]] = {}
    for index, name in enumerate(classes):
        exact.setdefault(name, []).append(index)
        names.setdefault(_plain(name), []).append(index)
        for synonym in set(map(_plain, re.split(r",|(?<=^n\d{8})\s", name))):
            synonyms.setdefault(synonym, []).append(index)
    found: dict[str, int] = {}
    faults: dict[str, Finding] = {}
    for sample in samples:
        label = sample.label or ""
        if label in found or label in faults:
            continue
        number = _whole_number(label)
        plain = _plain(label) if number is None else str(number)
        matches = exact.get(label) or names.get(plain) or synonyms.get(plain) or []
        if not matches and number is not None and (not classes or number < len(classes)):
            matches = [number]
        if len(matches) == 1:
            found[label] = matches[0]
            continue
        faults[label] = _unknown(sample, classes, matches)
        if len(faults) == _MOST_NAMED or not classes:
            break
    if faults:
        raise RefusedError(*faults.values())
    return [found[sample.label or ""] for sample in samples]


def _whole_number(label: str) -> int | None:
    """A spreadsheet may write 1 as "1,0" or "1.00E+00"."""
    if not re.fullmatch(r"\d{1,9}([.,]\d+)?([eE]\+?\d{1,2})?", label) or re.fullmatch(
        r"[1-9]\d*[.,]000", label
    ):
        return None
    number = float(label.replace(",", "."))
    return int(number) if number.is_integer() else None


def _plain(name: str) -> str:
    return " ".join(re.split(r"[\s_]+|(?<=\w)-", unicodedata.normalize("NFKC", name).casefold().strip()))


def _unknown(sample: Sample, classes: Sequence[str], matches: Sequence[int]) -> Finding:
    problem = f"is not one of the model's {len(classes):,} classes"
    hint = suggest(sample.label or "", classes, "They are") + " A number counts from 0."
    if matches:
        problem = "fits several classes: " + " and ".join(f'{each} ("{classes[each]}")' for each in matches)
        hint = "Use the number, or the whole name."
    elif not classes:
        problem, hint = "is a name, and nothing names the model's classes", _HINT
    message = f'the label "{sample.label}" of {sample.name} {problem}'
    return Finding(code="unknown_label", message=message, key="data", hint=hint)
