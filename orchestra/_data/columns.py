"""The samples that a table lists: its columns of files or texts, and of labels."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._data import tables
from orchestra._data.sample import MEDIA, Listing, Sample, one_kind, sample_name
from orchestra._data.strays import listed
from orchestra._data.tables import Table
from orchestra.plugin import Finding

_FILE_COLUMNS = ("file_name", "file", "path", "file_path", "image", "audio")
_LABEL_COLUMNS = ("label", "labels", "class", "category", "target", "sentiment", "intent")
_TRANSCRIPT_COLUMNS = ("transcription", "transcript", "text", "sentence")
_TEXT_COLUMNS = ("text", "sentence", "review", "prompt", "content", "comment", "tweet", "message", "document")
_PAIRS = (
    *(("text", "text_pair"), ("sentence1", "sentence2"), ("text1", "text2"), ("text_a", "text_b")),
    *(("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")),
    *(("question", "context"), ("query", "passage"), ("query", "document")),
)


def list_table(path: Path, asked: PreprocessConfig, *, beside_media: bool = False) -> Listing:
    known = [*_FILE_COLUMNS, *_LABEL_COLUMNS, *_TEXT_COLUMNS, *(name for pair in _PAIRS for name in pair)]
    notes: list[Finding] = []
    table = tables.read_table(path, [*known, *(asked.text_column or ())], notes)
    if not table.rows:
        raise refusal("data_empty", f"{path} has no row below its header", key="data")
    names_media = [
        index
        for index, column in enumerate(table.columns)
        if any(Path(cells[index]).suffix.lower() in MEDIA for _, cells in table.rows[:20])
        and tables.plain_name(column) in map(tables.plain_name, _FILE_COLUMNS)
    ]
    if names_media and not asked.text_column:
        listing = _list_files(table, names_media[0], asked)
    elif beside_media:
        message = f'{path} has no column "file_name" that names the files beside it'
        hint = (
            f"It has: {', '.join(table.columns)}. Or set preprocess.label_column = false, to use no labels."
        )
        raise refusal("data_columns", message, key="data", hint=hint)
    else:
        listing = _list_rows(table, asked)
    listing.notes += notes
    return listing


def _label_column(table: Table, asked: PreprocessConfig, names: Sequence[str]) -> int | None:
    if asked.label_column is False:
        return None
    if asked.label_column:
        return table.named(asked.label_column, "preprocess.label_column")
    return table.find(names, "label", "preprocess.label_column")


def _unread_columns(table: Table, used: Sequence[int | None]) -> list[Finding]:
    """Name the other columns where none was taken for the label, since one of them may be it."""
    others = [column for index, column in enumerate(table.columns) if column and index not in used]
    if None not in used or not others:
        return []
    message = f"{table.path} is read without labels, and these columns are not used: {listed(others)}"
    hint = "If one holds the labels, name it in preprocess.label_column."
    return [Finding(code="not_used", severity="info", message=message, key="data", hint=hint)]


def _named_file(folder: Path, name: str) -> Path:
    """macOS writes an accent as a character of its own, and other systems join it to its letter."""
    name = name.replace("\\", "/")
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    files = [Path(os.path.normpath(folder / each)) for each in dict.fromkeys(spellings)]
    return next(filter(os.path.lexists, files), files[0])


def _list_files(table: Table, column: int, asked: PreprocessConfig) -> Listing:
    files: dict[Path, int] = {}
    for line, cells in table.rows:
        file = _named_file(table.path.parent, cells[column])
        where = f'line {line} of {table.path} names "{cells[column]}"'
        if file.suffix.lower() not in MEDIA:
            raise refusal("data_format", f"{where}, which is no picture or sound file", key="data")
        if not os.path.lexists(file):
            hint = "Its files are named from the table's own folder."
            raise refusal("data_missing", f"{where}, which does not exist", key="data", hint=hint)
        if files.setdefault(file, line) != line:
            message = f"{where}, as line {files[file]} does"
            raise refusal("data_labels", message, key="data", hint="Give each file one row.")
    listing = Listing(kind=one_kind(list(files)), tables=[table.path])
    names = _LABEL_COLUMNS + (_TRANSCRIPT_COLUMNS if listing.kind == "sound" else ())
    label = _label_column(table, asked, names)
    for file, (_, cells) in zip(files, table.rows, strict=True):
        value = None if label is None else cells[label] or None
        listing.samples.append(Sample(name=sample_name(table.path.parent, file), file=file, label=value))
    listing.notes += _unread_columns(table, [column, label])
    return listing


def _text_columns(table: Table, asked: PreprocessConfig) -> list[int]:
    key = "preprocess.text_column"
    if asked.text_column:
        return [table.named(name, key) for name in asked.text_column]
    for pair in _PAIRS:
        first, second = (table.find([name], "text", key) for name in pair)
        if first is not None and second is not None:
            return [first, second]
    if (found := table.find(_TEXT_COLUMNS, "text", key)) is not None:
        return [found]
    message = f"cannot tell which column of {table.path} holds the text"
    hint = f'Its first row has: {listed(table.columns)}. Head the column "text", or name it in {key}.'
    raise refusal("data_columns", message, key="data", hint=hint)


def _list_rows(table: Table, asked: PreprocessConfig) -> Listing:
    label = _label_column(table, asked, _LABEL_COLUMNS)
    columns = _text_columns(table, asked)
    listing = Listing(kind="text", notes=_unread_columns(table, [*columns, label]))
    for line, cells in table.rows:
        texts = [cells[index] for index in columns]
        if not all(texts):
            empty = table.columns[columns[texts.index("")]]
            message = f'line {line} of {table.path} has nothing under "{empty}"'
            raise refusal("data_columns", message, key="data", hint="Fill it in, or take the row out.")
        sample = Sample(
            name=f"{table.path.name}:{line}",
            file=table.path,
            label=None if label is None else cells[label] or None,
            text=texts[0],
            text_pair=texts[1] if len(texts) > 1 else None,
        )
        listing.samples.append(sample)
    return listing
