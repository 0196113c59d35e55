"""Finding the pictures, clips or texts that `data` names, and their labels."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._data import tables
from orchestra._data.sample import MOST_SAMPLES, Kind, Listing, Sample
from orchestra._data.sets import children
from orchestra._data.strays import LITTER, TENSOR_FILES, listed
from orchestra._data.tables import Table
from orchestra.plugin import Finding

_PICTURES = ".jpg .jpeg .jfif .png .bmp .gif .tif .tiff .webp .avif .ppm .pgm .heic .heif"
_SOUND = ".wav .flac .mp3 .ogg .opus .aif .aiff .au .m4a .aac .wma"
_MEDIA: dict[str, Kind] = {
    **dict.fromkeys(_PICTURES.split(), "pictures"),
    **dict.fromkeys(_SOUND.split(), "sound"),
}
_TEXT = (".txt", *tables.SUFFIXES)
_FILE_COLUMNS = ("file_name", "file", "path", "file_path", "image", "audio")
_LABEL_COLUMNS = ("label", "labels", "class", "category", "target", "sentiment", "intent")
_TRANSCRIPT_COLUMNS = ("transcription", "transcript", "text", "sentence")
_TEXT_COLUMNS = ("text", "sentence", "review", "prompt", "content", "comment", "tweet", "message", "document")
_PAIRS = (
    *(("text", "text_pair"), ("sentence1", "sentence2"), ("text1", "text2"), ("text_a", "text_b")),
    *(("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")),
    *(("question", "context"), ("query", "passage"), ("query", "document")),
)
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "images", "audio"}


def list_samples(entries: Sequence[Path], asked: PreprocessConfig) -> Listing | None:
    """Give None if the entries are files of tensors."""
    found = [_list_entry(entry, asked) for entry in entries]
    listings = [each for each in found if each]
    if not listings:
        return None
    kinds = [each.kind if each else "tensors" for each in found]
    if len(set(kinds)) > 1:
        mixed = ", ".join(f"{entry} ({kind})" for entry, kind in zip(entries, kinds, strict=True))
        raise refusal("data_format", f"it mixes kinds of data: {mixed}", key="data", hint="Give one kind.")
    whole = Listing(kind=listings[0].kind)
    for entry, each in zip(entries, listings, strict=True):
        if not each.samples:
            raise refusal("data_empty", f"{entry} holds no samples", key="data")
        prefix = f"{entry.name}/" if len(entries) > 1 and entry.is_dir() else ""
        whole.samples += [replace(s, name=prefix + s.name) for s in each.samples] if prefix else each.samples
        whole.tables += each.tables
        whole.notes += each.notes
    _check_count(len(whole.samples))
    unlabelled = [sample.name for sample in whole.samples if sample.label is None]
    if 0 < len(unlabelled) < len(whole.samples):
        message = f"{listed(unlabelled)} would have no label, though other samples have one"
        hint = "Label them or take them out. Or set preprocess.label_column = false, to use no labels."
        raise refusal("data_labels", message, key="data", hint=hint)
    return whole


def _check_count(count: int) -> None:
    if count > MOST_SAMPLES:
        message = f"it has over {MOST_SAMPLES:,} samples, which is the limit"
        raise refusal("data_too_large", message, key="data", hint="Use a part of it.")


def _list_entry(entry: Path, asked: PreprocessConfig) -> Listing | None:
    suffix = entry.suffix.lower()
    if entry.is_dir():
        return _list_folder(entry, asked)
    if suffix in _MEDIA:
        return Listing(kind=_MEDIA[suffix], samples=[Sample(name=entry.name, file=entry)])
    if suffix == ".txt":
        listing = Listing(kind="text")
        for number, line in tables.numbered_lines(tables.read_text(entry, listing.notes)):
            listing.samples.append(Sample(name=f"{entry.name}:{number}", file=entry, text=line))
        return listing
    return _list_table(entry, asked) if suffix in tables.SUFFIXES else None


def _walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in above:  # A link that leads back up.
        return
    for child in children(folder):
        if child.name.lower() in LITTER:
            continue
        if child.is_dir():
            yield from _walk(child, (*above, real))
        else:
            yield child


def _list_folder(folder: Path, asked: PreprocessConfig) -> Listing | None:
    files: list[Path] = []
    for file in _walk(folder):
        if file.suffix.lower() in TENSOR_FILES:
            return None
        files.append(file)
        _check_count(len(files) // 2)  # Each clip may have a transcript beside it.
    media = [file for file in files if file.suffix.lower() in _MEDIA]
    if not media:
        return _list_texts(folder, files, asked)
    kind = _one_kind(media)
    metadata = [file for file in files if file.suffix.lower() in tables.SUFFIXES]
    metadata = [file for file in metadata if file.stem.lower() == "metadata"] or metadata
    listing = Listing(kind=kind)
    if metadata and asked.label_column is not False:
        for part in (_list_table(file, asked, beside_media=True) for file in metadata):
            listing.samples += [replace(s, name=_name(folder, s.file)) for s in part.samples]
            listing.tables += part.tables
            listing.notes += part.notes
        if left := _others(media, listing):
            message = f"{listed(left)} would not be used, since {listed(metadata)} does not list them"
            hint = "Add them to it. Or give the table itself as data, to use only what it lists."
            raise refusal("data_unused", message, key="data", hint=hint)
    else:
        listing.samples = _by_subfolder(folder, media, asked)
        if kind == "sound" and asked.label_column is not False:
            _read_transcripts(listing, set(files))
    _note_unread(listing, files)
    return listing


def _others(files: Sequence[Path], listing: Listing) -> list[Path]:
    read = {_spelling(file) for file in (*listing.tables, *(sample.file for sample in listing.samples))}
    return [file for file in files if _spelling(file) not in read]


def _spelling(file: Path) -> str:
    """Windows and macOS find a file whatever its letter case, and however its accents are encoded."""
    return unicodedata.normalize("NFC", str(file)).casefold()


def _note_unread(listing: Listing, files: Sequence[Path]) -> None:
    if unread := [file for file in _others(files, listing) if file.suffix.lower() not in (".onnx", ".ort")]:
        message = f"not read as data: {listed(unread)}"
        listing.notes.append(Finding(code="not_used", severity="info", message=message, key="data"))


def _one_kind(files: Sequence[Path]) -> Kind:
    examples = {_MEDIA[file.suffix.lower()]: file for file in files}
    if len(examples) > 1:
        message = f"it mixes pictures and sound: {listed(list(examples.values()))}"
        raise refusal("data_format", message, key="data", hint="Give one kind.")
    return next(iter(examples))


def _name(folder: Path, file: Path) -> str:
    """A name that is not UTF-8 could not be written to a report."""
    name = file.relative_to(folder) if file.is_relative_to(folder) else file
    return name.as_posix().encode(errors="replace").decode()


def _by_subfolder(folder: Path, files: Sequence[Path], asked: PreprocessConfig) -> list[Sample]:
    """A file's label is its first folder below those that only name a split, such as "val"."""
    samples = []
    for file in files:
        name = _name(folder, file)
        label = next((part for part in name.split("/")[:-1] if part.lower() not in _SPLITS), None)
        samples.append(Sample(name=name, file=file, label=None if asked.label_column is False else label))
    return samples


def _read_transcripts(listing: Listing, files: set[Path]) -> None:
    """Take each clip's transcript from the .txt of its name, if there are any such."""
    beside = [sample.file.with_suffix(".txt") for sample in listing.samples]
    if files.isdisjoint(beside):
        return
    for index, file in enumerate(beside):
        label = None
        if file in files:
            label = " ".join(tables.read_text(file, listing.notes).split())
            listing.tables.append(file)
        listing.samples[index] = replace(listing.samples[index], label=label)


def _list_texts(folder: Path, files: Sequence[Path], asked: PreprocessConfig) -> Listing | None:
    """Read a folder's one table or text file, or else take each .txt file as a sample."""
    texts = [file for file in files if file.suffix.lower() in _TEXT and file.stem.lower() != "readme"]
    if not texts or any(file.suffix.lower() == ".json" for file in files if file.parent == folder):
        return None  # Polygraphy's tensors.
    if len(texts) == 1:
        listing = _list_entry(texts[0], asked) or Listing(kind="text")
    elif all(file.suffix.lower() == ".txt" for file in texts):
        listing = Listing(kind="text")
        for sample in _by_subfolder(folder, texts, asked):
            listing.samples.append(replace(sample, text=tables.read_text(sample.file, listing.notes).strip()))
    else:
        message = f"{folder} holds several tables: {listed(texts)}"
        raise refusal("data_unused", message, key="data", hint="Name those that you want in data.")
    _note_unread(listing, files)
    return listing


def _list_table(path: Path, asked: PreprocessConfig, *, beside_media: bool = False) -> Listing:
    known = [*_FILE_COLUMNS, *_LABEL_COLUMNS, *_TEXT_COLUMNS, *(name for pair in _PAIRS for name in pair)]
    notes: list[Finding] = []
    table = tables.read_table(path, [*known, *(asked.text_column or ())], notes)
    if not table.rows:
        raise refusal("data_empty", f"{path} has no row below its header", key="data")
    names_media = [
        index
        for index, column in enumerate(table.columns)
        if any(Path(cells[index]).suffix.lower() in _MEDIA for _, cells in table.rows[:20])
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


def _list_files(table: Table, column: int, asked: PreprocessConfig) -> Listing:
    files: dict[Path, int] = {}
    for line, cells in table.rows:
        file = Path(os.path.normpath(table.path.parent / cells[column].replace("\\", "/")))
        where = f'line {line} of {table.path} names "{cells[column]}"'
        if file.suffix.lower() not in _MEDIA:
            raise refusal("data_format", f"{where}, which is no picture or sound file", key="data")
        if not os.path.lexists(file):
            hint = "Its files are named from the table's own folder."
            raise refusal("data_missing", f"{where}, which does not exist", key="data", hint=hint)
        if files.setdefault(file, line) != line:
            message = f"{where}, as line {files[file]} does"
            raise refusal("data_labels", message, key="data", hint="Give each file one row.")
    listing = Listing(kind=_one_kind(list(files)), tables=[table.path])
    names = _LABEL_COLUMNS + (_TRANSCRIPT_COLUMNS if listing.kind == "sound" else ())
    label = _label_column(table, asked, names)
    for file, (_, cells) in zip(files, table.rows, strict=True):
        value = None if label is None else cells[label] or None
        listing.samples.append(Sample(name=_name(table.path.parent, file), file=file, label=value))
    listing.notes += _unread_columns(table, [column, label])
    return listing


def _text_columns(table: Table, asked: PreprocessConfig, label: int | None) -> list[int]:
    key = "preprocess.text_column"
    if asked.text_column:
        return [table.named(name, key) for name in asked.text_column]
    for pair in _PAIRS:
        first, second = (table.find([name], "text", key) for name in pair)
        if first is not None and second is not None:
            return [first, second]
    if (found := table.find(_TEXT_COLUMNS, "text", key)) is not None:
        return [found]
    others = [index for index, column in enumerate(table.columns) if index != label and column]
    if len(others) == 1 and label is not None:
        return others
    message = f"cannot tell which column of {table.path} holds the text"
    hint = f'Its first row has: {listed(table.columns)}. Head the column "text", or name it in {key}.'
    raise refusal("data_columns", message, key="data", hint=hint)


def _list_rows(table: Table, asked: PreprocessConfig) -> Listing:
    label = _label_column(table, asked, _LABEL_COLUMNS)
    columns = _text_columns(table, asked, label)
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
