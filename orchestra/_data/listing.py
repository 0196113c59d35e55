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
from orchestra._data.columns import list_table
from orchestra._data.sample import MEDIA, MOST_SAMPLES, Listing, Sample, one_kind, sample_name
from orchestra._data.sets import children
from orchestra._data.strays import LITTER, TENSOR_FILES, listed
from orchestra.plugin import Finding

_TEXT = (".txt", *tables.SUFFIXES)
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
    whole = Listing(kind=listings[0].kind, by_folder=any(each.by_folder for each in listings))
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
    if suffix in MEDIA:
        return Listing(kind=MEDIA[suffix], samples=[Sample(name=entry.name, file=entry)])
    if suffix == ".txt":
        listing = Listing(kind="text")
        for number, line in tables.numbered_lines(tables.read_text(entry, listing.notes)):
            listing.samples.append(Sample(name=f"{entry.name}:{number}", file=entry, text=line))
        return listing
    return list_table(entry, asked) if suffix in tables.SUFFIXES else None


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
    media = [file for file in files if file.suffix.lower() in MEDIA]
    if not media:
        return _list_texts(folder, files, asked)
    kind = one_kind(media)
    metadata = [file for file in files if file.suffix.lower() in tables.SUFFIXES]
    metadata = [file for file in metadata if file.stem.lower() == "metadata"] or metadata
    listing = Listing(kind=kind)
    if metadata and asked.label_column is not False:
        for part in (list_table(file, asked, beside_media=True) for file in metadata):
            listing.samples += [replace(s, name=sample_name(folder, s.file)) for s in part.samples]
            listing.tables += part.tables
            listing.notes += part.notes
        if left := _others(media, listing):
            message = f"{listed(left)} would not be used, since {listed(metadata)} does not list them"
            hint = "Add them to it. Or give the table itself as data, to use only what it lists."
            raise refusal("data_unused", message, key="data", hint=hint)
    else:
        listing.samples, listing.by_folder = _by_subfolder(folder, media, asked), True
        if kind == "sound" and asked.label_column is not False:
            _read_transcripts(listing, files)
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


def _by_subfolder(folder: Path, files: Sequence[Path], asked: PreprocessConfig) -> list[Sample]:
    """A file's label is its first folder, below any that wrap the rest or name splits such as "val"."""
    names = [sample_name(folder, file) for file in files]
    paths = [name.split("/")[:-1] for name in names]
    while all(paths):
        first = {path[0].lower() for path in paths}
        if not (first <= _SPLITS or (len(first) == 1 and all(path[1:] for path in paths))):
            break
        paths = [path[1:] for path in paths]
    return [
        Sample(name=name, file=file, label=path[0] if path and asked.label_column is not False else None)
        for name, file, path in zip(names, files, paths, strict=True)
    ]


def _read_transcripts(listing: Listing, files: Sequence[Path]) -> None:
    """Take each clip's transcript from the .txt of its name, or from LibriSpeech's lists, if any."""
    clips = {sample.file.with_suffix("") for sample in listing.samples}
    said: dict[Path, str] = {}
    for file in files:
        if file.suffix.lower() == ".txt" and file.with_suffix("") in clips:
            said[file.with_suffix("")] = " ".join(tables.read_text(file, listing.notes).split())
        elif file.name.endswith(".trans.txt"):
            for _number, line in tables.numbered_lines(tables.read_text(file, listing.notes)):
                stem, _, words = line.partition(" ")
                said[file.parent / stem] = words
        else:
            continue
        listing.tables.append(file)
    if said:
        listing.samples = [replace(s, label=said.get(s.file.with_suffix(""))) for s in listing.samples]
        listing.by_folder = False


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
