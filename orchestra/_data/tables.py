"""Tables and lines of text, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._base.text import decode_file
from orchestra._data.sample import MOST_SAMPLES
from orchestra._data.stored import reading
from orchestra.plugin import Finding

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_MOST_BYTES = 256 << 20
_MOST_KEYS = 256
_DELIMITERS = (",", ";", "\t", "|")
_HEADER_ROWS = 20
"""How far down a header is looked for, below titles and empty rows."""

Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: Rows
    """Each with the line on which it starts."""

    def find(self, names: Sequence[str], what: str, key: str) -> int | None:
        """Give the one column that has any of these names."""
        wanted = set(map(plain_name, names))
        found = [index for index, column in enumerate(self.columns) if plain_name(column) in wanted]
        if len(found) > 1:
            listed = " and ".join(f'"{self.columns[index]}"' for index in found)
            message = f"{self.path} has several columns that could hold the {what}: {listed}"
            raise refusal("data_columns", message, key="data", hint=f"Name one in {key}, or rename the rest.")
        return found[0] if found else None

    def named(self, name: str, key: str) -> int:
        if self.columns.count(name) == 1:
            return self.columns.index(name)
        if (index := self.find([name], name, key)) is None:
            message = f'{self.path} has no column named "{name}"'
            raise refusal("data_columns", message, key=key, hint=suggest(name, self.columns))
        return index


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def read_text(path: Path, notes: list[Finding], key: str = "data") -> str:
    """Give a file's text, with "\\n" at the end of each line."""
    with reading(path, key):
        if path.stat().st_size > _MOST_BYTES:
            message = f"{path} is over the limit of {_MOST_BYTES >> 20} MiB for text"
            raise refusal("data_too_large", message, key=key, hint="Use a part of it.")
        decoded = decode_file(path.read_bytes())
    if decoded is None:
        raise refusal("data_unreadable", f"{path} is not text", key=key, hint="Save it as UTF-8.")
    notes += decoded.warnings(path)
    text = re.sub(r"\r*\n|\r", "\n", decoded.text)
    if text.count("\n") > 2 * MOST_SAMPLES:
        message = f"{path} has over {2 * MOST_SAMPLES:,} lines, which is the limit"
        raise refusal("data_too_large", message, key=key, hint="Use a part of it.")
    return text


def numbered_lines(text: str) -> list[tuple[int, str]]:
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def read_table(path: Path, known: Sequence[str], notes: list[Finding]) -> Table:
    """The header is the first row with a `known` name, or else the first row."""
    text = read_text(path, notes)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return _read_json_lines(path, text)
    delimiter, place = _find_header(path, text, set(map(plain_name, known)))
    rows = list(_parse(text, delimiter))
    if not rows:
        raise refusal("data_empty", f"{path} is empty", key="data")
    _check_quotes(path, text, delimiter, rows)
    if place:
        rows = rows[place:]
        message = f"the header of {path} is on line {rows[0][0]}, and what is above it is not read"
        notes.append(Finding(code="not_used", severity="info", message=message, key="data"))
    columns = rows[0][1]
    while not columns[-1]:
        columns.pop()
    body = []
    for line, cells in rows[1:]:
        if any(cells[len(columns) :]):
            message = f"line {line} of {path} has {len(cells)} cells, and the header has {len(columns)}"
            hint = f"Put quotes around a text that holds {delimiter!r}."
            raise refusal("data_columns", message, key="data", hint=hint)
        cells = (cells + [""] * len(columns))[: len(columns)]
        if cells != columns:  # Files that were joined repeat their header.
            body.append((line, cells))
    return Table(path, columns, body)


def _find_header(path: Path, text: str, known: set[str]) -> tuple[str, int]:
    """Give the delimiter, and the header's place among the rows that are not empty."""
    headers: list[tuple[bool, int, int, str]] = []
    for delimiter in sorted(_DELIMITERS, key=lambda each: each != "\t" or path.suffix.lower() != ".tsv"):
        for place, (_, cells) in zip(range(_HEADER_ROWS), _parse(text, delimiter), strict=False):
            is_known = any(plain_name(cell) in known for cell in cells)
            if is_known or not place:
                headers.append((is_known, sum(map(bool, cells)), place, delimiter))
            if is_known and headers[-1][1] > 1:
                break
    best = max(headers, key=lambda header: (*header[:2], -header[2]), default=(False, 0, 0, ","))
    return best[3], best[2]


def _parse(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(_MOST_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped
        line = reader.line_num + 1


def _check_quotes(path: Path, text: str, delimiter: str, rows: Rows) -> None:
    """Refuse a stray quote, which would swallow the rows below it or drop out of the text."""
    tidy = re.sub(f'" +(?=[{re.escape(delimiter)}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(tidy), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for _ in reader:
            pass
    except csv.Error:
        line = max((start for start, _ in rows if start <= reader.line_num), default=1)
        message = f"line {line} of {path} has a cell that opens with a quote, and does not end with one"
        hint = 'Put quotes around the whole cell, and write each quote within it as "".'
        raise refusal("data_columns", message, key="data", hint=hint) from None


def _read_json_lines(path: Path, text: str) -> Table:
    records = []
    for line, content in numbered_lines(text):
        try:
            record = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise _not_a_record(path, line, getattr(error, "msg", "it is nested too deeply")) from None
        if not isinstance(record, dict):
            raise _not_a_record(path, line, "it is not in braces")
        records.append((line, record))
    columns = list(dict.fromkeys(name for _, record in records for name in record))
    if len(columns) > _MOST_KEYS:
        message = f"{path} has {len(columns):,} different keys, and the limit is {_MOST_KEYS}"
        raise refusal("data_too_large", message, key="data")
    return Table(path, columns, [(line, [_cell(each.get(c)) for c in columns]) for line, each in records])


def _cell(value: object) -> str:
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value)


def _not_a_record(path: Path, line: int, reason: str) -> RefusedError:
    message = f"line {line} of {path} is not a JSON object: {reason}"
    return refusal("data_unreadable", message, key="data", hint="Write one object on each line.")
