"""A session's data as a sequence of samples, each of which becomes tensors on demand."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError, refusal
from orchestra._config import preprocess
from orchestra._config.preprocess import PreprocessConfig, names_function
from orchestra._config.schema import SessionConfig
from orchestra._data import arrays, sets, stored
from orchestra._data.classes import class_indices, class_names
from orchestra._data.convert import from_numpy, to_numpy
from orchestra._data.exporter import Exporter
from orchestra._data.fitting import check_not_preprocessed, fixed_size, open_inputs
from orchestra._data.listing import list_samples
from orchestra._data.sample import Arrays, Kind, Listing, Preprocessor, Sample
from orchestra._data.strays import listed
from orchestra._graph.model import Model
from orchestra._protocol.tensors import Value
from orchestra.plugin import Finding, Tensor

_NOUNS = {
    "pictures": "picture",
    "sound": "clip",
    "text": "text",
    "arrays": "sample",
    "tensors": "set of tensors",
}
_MOST_FAULTS = 20
_undamaged: set[tuple[str, int, int]] = set()
"""The files that were found undamaged, so that each case of a matrix need not decode them again."""


class Samples:
    """It holds names, labels and texts, and no picture, clip or tensor."""

    def __init__(
        self, listing: Listing, preprocessor: Preprocessor, exporter: Exporter, config: SessionConfig
    ) -> None:
        listing = _without(listing, config.exclude)
        self.kind: Kind = listing.kind
        self.notes: Sequence[Finding] = listing.notes
        self.preprocessor = preprocessor
        self.exporter = exporter
        self.batch = 1
        """How many samples the model takes at once. It is over 1 only where the graph or `dims` says so."""
        self._listing, self._config = listing, config

    def __len__(self) -> int:
        return len(self._listing.samples)

    def __getitem__(self, index: int) -> Sample:
        return self._listing.samples[index]

    def __iter__(self) -> Iterator[Sample]:
        return iter(self._listing.samples)

    @property
    def labelled(self) -> bool:
        """Either every sample has a label, or none has."""
        return self[0].label is not None

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of the model's classes, in the order of its scores. Empty if nothing names them."""
        return class_names(self._config.classes, self.exporter)

    @functools.cached_property
    def class_indices(self) -> list[int]:
        """Each sample's label, as a place among the model's scores. An unknown label is refused."""
        return class_indices(self._listing.samples, self.classes)

    def inputs(self, *indices: int) -> dict[str, Value]:
        """Make the inputs for up to `batch` samples, a row each. The last is repeated to fill the batch.

        Several threads may call this at once. Inputs that no sample gives are left out: see `SampleFeeds`.
        """
        return {name: from_numpy(array) for name, array in self.arrays(*indices).items()}

    def arrays(self, *indices: int) -> Arrays:
        """As `inputs`, but types that numpy lacks are not packed for the runtime."""
        return self.preprocessor([self[i] for i in (*indices, *indices[-1:] * (self.batch - len(indices)))])

    def spread(self, count: int) -> list[int]:
        """Pick up to `count` samples evenly, since a folder is sorted by class."""
        count = min(count, len(self))
        return [place * len(self) // count for place in range(count)]

    @property
    def files(self) -> list[Path]:
        """Every file of the data itself that is read."""
        return list(dict.fromkeys([*self._listing.tables, *(sample.file for sample in self)]))

    @property
    def description(self) -> str:
        """As in "1,040 pictures from photos, 8 classes"."""
        return self.describe([Path(entry).name for entry in self._config.data])

    def describe(self, entries: Sequence[str]) -> str:
        noun, labels = _NOUNS[self.kind], {sample.label for sample in self}
        if len(self) > 1:
            noun = "sets of tensors" if self.kind == "tensors" else f"{noun}s"
        text = f"{len(self):,} {noun} from {sets.shown(entries)}"
        if not self.labelled:
            return text
        if self.kind == "sound" and len(labels) > len(self) / 2:
            return f"{text}, with transcripts"
        return f"{text}, {len(labels):,} class{'es' if len(labels) > 1 else ''}"

    @property
    def preprocessing(self) -> str:
        """As in "resized to 224x224 (bilinear), RGB, scaled by 1/255, as in preprocessor_config.json"."""
        return self.preprocessor.description


def open_samples(model: Model, config: SessionConfig) -> Samples | None:
    """Open a session's `data` for a model, whatever its kind. Give None if there is no data."""
    if not config.data:
        return None
    dims = {name: size if isinstance(size, int) else size[0] for name, size in config.dims.items()}
    return open_raw(model, config, dims) or _open_tensor_sets(model, config, dims)


def open_raw(model: Model, config: SessionConfig, dims: Mapping[str, int]) -> Samples | None:
    """Open pictures, sound, text or the rows of an array. Give None for sets of tensors."""
    entries = [Path(entry) for entry in config.data]
    asked = preprocess.table_of(config.preprocess)
    exporter = Exporter(model, config)
    if listing := list_samples(entries, asked):
        inputs = open_inputs(model, config, dims)
        _check_keys(listing.kind, asked)
        _drop_speakers(listing, model)
        preprocessor = _preprocessor(listing, model, inputs, exporter, config, asked)
    elif not config.inputs.keys() >= {t.name for t in model.info.inputs} and not config.stream:
        inputs = open_inputs(model, config, dims)
        for_accuracy = any(limit.startswith("accuracy.") for limit in config.require)
        if (rows := arrays.list_rows(model, inputs, entries, for_accuracy=for_accuracy)) is None:
            return None
        check_not_preprocessed(config)
        listing, preprocessor = rows
    else:
        return None
    samples = Samples(listing, preprocessor, exporter, config)
    made = samples.arrays(0)
    if not (isinstance(preprocessor, arrays.ArrayPreprocessor) and preprocessor.arrays[0].has_own_batch):
        batched = (t for t in inputs if t.name in made and made[t.name].shape[:1] == (1,))
        samples.batch = next((fixed_size(tensor, 0) or 1 for tensor in batched), 1)
    _check_labels(samples, model, config)
    return samples


def _without(listing: Listing, names: Sequence[str]) -> Listing:
    if not names:
        return listing
    excluded = set(names)
    kept = [sample for sample in listing.samples if sample.name not in excluded]
    if not kept:
        raise refusal("data_empty", "leaves no sample", key="exclude")
    message = f"exclude leaves {len(kept):,} of the {len(listing.samples):,} samples"
    if unknown := sorted(excluded - {sample.name for sample in listing.samples}):
        message += f"; the data has none named {listed(unknown)}"
    note = Finding(code="not_used", severity="warning" if unknown else "info", key="exclude", message=message)
    return replace(listing, samples=kept, notes=[*listing.notes, note])


def _check_keys(kind: Kind, asked: PreprocessConfig) -> None:
    idle = [key for key, value in asked if value is not None and key not in preprocess.KEYS[kind]]
    if idle:
        raise refusal(
            "bad_preprocess", f"has no effect on {kind}", key=f"preprocess.{idle[0]}", hint="Remove it."
        )


def _drop_speakers(listing: Listing, model: Model) -> None:
    """Speech is often filed by speaker, and a folder's name must not pass for a transcript."""
    scores_classes = any(tensor.shape is None or len(tensor.shape) <= 2 for tensor in model.info.outputs)
    if listing.kind == "sound" and listing.by_folder and listing.samples[0].label and not scores_classes:
        listing.samples = [replace(sample, label=None) for sample in listing.samples]
        message = "the subfolders are not taken as labels, since the model scores no classes"
        hint = "Give transcripts in a metadata.csv, or in a .txt beside each clip."
        listing.notes.append(
            Finding(code="not_used", severity="info", key="data", message=message, hint=hint)
        )


def _check_labels(samples: Samples, model: Model, config: SessionConfig) -> None:
    """Refuse an unknown label now, if the model scores the classes that are named."""
    if not samples.labelled and config.classes is None:
        return
    counts = {t.shape[-1] for t in model.info.outputs if t.shape and len(t.shape) <= 2}
    if samples.labelled and len(samples.classes) in counts:
        samples.class_indices  # noqa: B018
    elif config.classes and len(counts) == 1:
        scored = counts.pop()
        if isinstance(scored, int) and scored not in (1, len(samples.classes)):
            message = f"names {len(samples.classes):,} classes, and the model scores {scored:,}"
            raise refusal("data_labels", message, key="classes", hint="Name them all, in the model's order.")


def _preprocessor(
    listing: Listing,
    model: Model,
    inputs: Sequence[Tensor],
    exporter: Exporter,
    config: SessionConfig,
    asked: PreprocessConfig,
) -> Preprocessor:
    if isinstance(config.preprocess, str) and names_function(config.preprocess):
        from orchestra._data.function import FunctionPreprocessor

        return FunctionPreprocessor(config.preprocess, inputs)
    if listing.kind == "pictures":
        from orchestra._data.picture_tensors import PicturePreprocessor
        from orchestra._data.pictures import check_picture

        pictures = PicturePreprocessor(model, inputs, exporter, asked)
        _check_files(listing.samples, check_picture)
        return pictures
    if listing.kind == "sound":
        from orchestra._data.sound import SoundPreprocessor, check_clip

        sound = SoundPreprocessor(inputs, exporter, asked, streams=bool(config.stream))
        _check_files(listing.samples, check_clip)
        for sample in listing.samples:
            sound.check_length(sample)
        return sound
    from orchestra._data.text import StringPreprocessor, TextPreprocessor

    if any(tensor.dtype == "string" for tensor in inputs):
        return StringPreprocessor(inputs)
    return TextPreprocessor(inputs, exporter, asked)


def _check_files(samples: Sequence[Sample], check: Callable[[Path], None]) -> None:
    """Refuse damaged files before the long work starts."""
    faults: dict[str, Sequence[Finding]] = {}

    def check_part(part: Sequence[Sample]) -> None:
        for sample in part:
            if len(faults) >= _MOST_FAULTS:
                return
            try:
                with stored.explained(sample.file, "data"):
                    status = sample.file.stat()
                if (version := (str(sample.file), status.st_size, status.st_mtime_ns)) not in _undamaged:
                    check(sample.file)
                    _undamaged.add(version)
            except RefusedError as error:
                faults[sample.name] = error.findings

    threads = min(os.cpu_count() or 1, 8)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(check_part, [samples[start::threads] for start in range(threads)]))
    if faults:
        raise RefusedError(*(finding for name in sorted(faults) for finding in faults[name]))


class _StoredSets:
    description = "fed as they are"

    def __init__(self, model: Model, found: Sequence[sets.DataSet], config: SessionConfig) -> None:
        self._model, self._sets = model, found
        self._inputs = [tensor for tensor in model.info.inputs if tensor.name not in config.inputs]

    def __call__(self, samples: Sequence[Sample]) -> dict[str, Any]:
        files = self._sets[samples[0].row].inputs
        given = [tensor for tensor in self._inputs if tensor.name in files]
        return {t.name: to_numpy(stored.load(self._model, t, files[t.name])) for t in given}


def _open_tensor_sets(model: Model, config: SessionConfig, dims: Mapping[str, int]) -> Samples:
    listing, found = Listing(kind="tensors"), list[sets.DataSet]()
    for path in (path for entry in config.data for path in sets.find_sets(model, Path(entry))):
        held = sets.open_sets(model, path, set(config.inputs), dims)
        for place, data in enumerate(held):
            name = f"{path.name}[{place}]" if len(held) > 1 else path.name
            listing.samples.append(Sample(name=name, file=path, row=len(found)))
            found.append(data)
    return Samples(listing, _StoredSets(model, found, config), Exporter(model, config), config)
