"""Files in `data` that would be passed over, or fed as inputs though they hold expected outputs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from orchestra._data import raw
from orchestra._data.sets import children
from orchestra._graph.index import words
from orchestra._graph.model import Model
from orchestra.plugin import Finding

TENSOR_FILES = {".npy", ".npz", ".pb", *raw.SUFFIXES}
_OTHER_DATA = {
    *(".csv", ".tsv", ".jsonl", ".parquet", ".pkl", ".pickle", ".pt", ".pth", ".h5", ".hdf5", ".mat"),
    *(".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".wav", ".flac", ".mp3", ".ogg"),
}
_MODELS = {".onnx", ".ort"}
LITTER = {"thumbs.db", "desktop.ini", "__macosx"}
_OUTPUT_WORDS = {"output", "outputs", "expected"}
_LIKE_OUTPUT_WORDS = _OUTPUT_WORDS | {
    *("out", "y", "golden", "ref", "reference", "target", "targets", "label", "labels", "truth", "gt"),
    *("pred", "preds", "prediction", "predictions", "result", "results", "answer", "answers"),
}
_INPUT_WORDS = {"input", "inputs", "x"}
_MOST_NAMED = 5


def check_unnamed(model: Model, files: Sequence[Path]) -> Iterator[Finding]:
    """Judge by their names the files that hold one array, each of which would be fed as an input."""
    if not files:
        return
    inputs = {_unnumbered(tensor.name) for tensor in model.info.inputs}
    outputs = {_unnumbered(tensor.name) for tensor in model.info.outputs} - {""}
    own_words = {word for name in inputs for word in words(name)}
    others = [file for file in files if _unnumbered(file.stem) not in inputs]
    suspects = [file for file in others if _unnumbered(file.stem) in outputs | _OUTPUT_WORDS]
    if not suspects:
        # A name says something only if it sets some files apart from the rest.
        suspects = [file for file in others if words(file.stem) & (_LIKE_OUTPUT_WORDS - own_words)]
        suspects = suspects or [file for file in others if not words(file.stem) & (_INPUT_WORDS | own_words)]
        if len(suspects) == len(files):
            return
    if suspects:
        message = f"{listed(suspects)} would be fed as input, but may be expected output, to judge by name"
        hint = (
            "Put each set's inputs and outputs in one .npz file, under the model's names for them. "
            "If all the files are inputs, name them alike."
        )
        yield Finding(code="data_names", message=message, key="data", hint=hint)


def check_unread(model: Model, folders: Sequence[Path], read: Collection[Path]) -> Iterator[Finding]:
    """Refuse data that lies in these folders and is not `read`, and mention any other file."""
    unread = [
        child
        for folder in folders
        for child in children(folder)
        if child not in read and child.suffix.lower() not in _MODELS and child.name.lower() not in LITTER
    ]
    if not unread:
        return
    # The array that was made from a picture, and the provider's outputs in our own evidence, lie beside.
    sources = {path.with_suffix("") for path in read if path.suffix.lower() in TENSOR_FILES}
    evidence = {path.with_name("actual") for path in read if path.name == "test_data_set_0"}
    names = {_unnumbered(name) for name in model.types} | _OUTPUT_WORDS | _INPUT_WORDS

    def is_data(path: Path) -> bool:
        if path.is_dir():
            return path not in evidence and any(is_data(file) for file in children(path) if file.is_file())
        if path.suffix.lower() in TENSOR_FILES:
            return True
        if path.with_suffix("") in sources:
            return False
        return path.suffix.lower() in _OTHER_DATA or _unnumbered(path.stem) in names

    if data := [path for path in unread if is_data(path)]:
        hint = (
            "A folder gives its .pb files, or else its test_data_set_N folders, or else its arrays of one "
            "format. List what you want in data, or move the rest away."
        )
        yield Finding(code="data_unused", message=f"{listed(data)} would not be used", key="data", hint=hint)
    else:
        message = f"not read as data: {listed(unread)}"
        yield Finding(code="not_used", severity="info", message=message, key="data")


def _unnumbered(name: str) -> str:
    return re.sub(r"^[\W\d_]+|[\W\d_]+$", "", name.lower())


def listed(paths: Sequence[object]) -> str:
    named = ", ".join(map(str, paths[:_MOST_NAMED]))
    return named if len(paths) <= _MOST_NAMED else f"{named} and {len(paths) - _MOST_NAMED:,} more"
