"""Arrays whose first axis counts samples, with their labels."""

from __future__ import annotations

import math
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import refusal
from orchestra._data import stored
from orchestra._data.fitting import fixed_size
from orchestra._data.sample import MOST_SAMPLES, Arrays, Listing, Sample
from orchestra._data.sets import children
from orchestra._data.stored import StoredValue, reading
from orchestra._graph.model import Model
from orchestra.plugin import Tensor

_LABELS = ("labels", "label", "y", "y_test", "y_val", "targets", "target")
_MOST_UNPACKED_BYTES = 2 << 30


class ArrayRows:
    """It reads a row at a time from the file, unless that is compressed or in Fortran's order."""

    def __init__(self, tensor: Tensor, file: StoredValue) -> None:
        self.tensor, self.file = tensor, file
        self._whole: NDArray[Any] | None = None
        self._lock = threading.Lock()
        with reading(file.path, "data"):
            self.shape, self._dtype = stored.read_header(tensor, file)
            self._offset = self._find_rows()

    def _find_rows(self) -> int | None:
        with self.file.path.open("rb") as file:
            if self.file.member:
                with zipfile.ZipFile(self.file.path) as archive:
                    entry = archive.getinfo(self.file.member)
                if entry.compress_type != zipfile.ZIP_STORED:
                    return None
                file.seek(entry.header_offset + 26)  # The lengths of its name and of its extra field.
                file.seek(int(np.frombuffer(file.read(4), "<u2").sum()), 1)
            first_version = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            )
            return None if read(file)[1] else file.tell()

    def whole(self) -> NDArray[Any]:
        if math.prod(self.shape) * self._dtype.itemsize > _MOST_UNPACKED_BYTES:
            message = f"{self.file.path} must be read whole, and is over the limit of 2 GiB for that"
            raise refusal("data_too_large", message, key="data", hint="Save it with numpy.savez, in C order.")
        with self._lock, reading(self.file.path, "data"), stored.open_array(self.file) as file:
            if self._whole is None:
                self._whole = np.lib.format.read_array(file, allow_pickle=False)
            return self._whole

    def __getitem__(self, row: int) -> NDArray[Any]:
        if self._offset is None:
            return self.whole()[row, ...]
        count = math.prod(self.shape[1:])
        with reading(self.file.path, "data"):
            start = self._offset + row * count * self._dtype.itemsize
            return np.fromfile(self.file.path, self._dtype, count, offset=start).reshape(self.shape[1:])

    @property
    def has_own_batch(self) -> bool:
        """Whether each row is a whole input, as against one row of a batch."""
        return len(self.shape) == len(self.tensor.shape or ()) + 1

    def is_stack(self, *, even_if_it_fits: bool) -> bool:
        """Whether the model can take each row, and could not take the array at once."""
        declared = self.tensor.shape
        if not declared or not self.shape or self.shape[0] < 2:
            return False
        row = self.shape[1:] if self.has_own_batch else (1, *self.shape[1:])
        if len(row) != len(declared) or not (self.has_own_batch or declared[0] == 1 or even_if_it_fits):
            return False
        return all(fixed_size(self.tensor, axis) in (None, size) for axis, size in enumerate(row))


class ArrayPreprocessor:
    description = "fed as they are"

    def __init__(self, arrays: Sequence[ArrayRows]) -> None:
        self.arrays = arrays

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        made = {}
        for array in self.arrays:
            rows = np.stack([array[sample.row] for sample in samples[: 1 if array.has_own_batch else None]])
            made[array.tensor.name] = rows[0] if array.has_own_batch else rows
        return made


def list_rows(
    model: Model, inputs: Sequence[Tensor], entries: Sequence[Path], *, for_accuracy: bool = False
) -> tuple[Listing, ArrayPreprocessor] | None:
    """Give None for sets of tensors: arrays that have no labels, and that the model takes as they are.

    A limit on accuracy needs samples, so `for_accuracy` takes a free first dimension to count them.
    """
    held = _held(entries)
    label_names = [name for name in held if name.lower() in _LABELS and name not in model.types]
    values = {name: file for name, file in held.items() if name not in label_names}
    by_name = {tensor.name: tensor for tensor in inputs}
    # The model zoo's "inputs" is a list of the inputs, and not of samples.
    if len(values) == len(inputs) == 1 and not values.keys() & {"inputs", *model.types}:
        values = dict(zip(by_name, values.values(), strict=True))
    if not values or len(label_names) > 1 or not values.keys() <= by_name.keys():
        return None
    arrays = [ArrayRows(by_name[name], file) for name, file in values.items()]
    if not label_names and not all(array.is_stack(even_if_it_fits=for_accuracy) for array in arrays):
        return None
    for array in arrays:
        stored.inspect(model, array.tensor, array.file, {})
    labels = [ArrayRows(inputs[0], held[name]) for name in label_names]
    counts = {array.file.member or array.file.path.name: array.shape[:1] for array in (*arrays, *labels)}
    if len(set(counts.values())) > 1 or not arrays[0].shape or not 0 < arrays[0].shape[0] <= MOST_SAMPLES:
        found = ", ".join(f"{name} has {sum(count):,}" for name, count in counts.items())
        message = f"each array needs the same count of samples, from 1 to {MOST_SAMPLES:,}: {found}"
        raise refusal("data_labels", message, key="data")
    path = arrays[0].file.path
    names = _labels(labels[0]) if labels else [None] * arrays[0].shape[0]
    samples = [Sample(name=f"{path.name}[{row}]", file=path, label=n, row=row) for row, n in enumerate(names)]
    files = [file.path for file in held.values()]
    return Listing(kind="arrays", samples=samples, tables=files), ArrayPreprocessor(arrays)


def _held(entries: Sequence[Path]) -> dict[str, StoredValue]:
    """Give the arrays of one .npz file, or of some .npy files, by name."""
    files = children(entries[0]) if len(entries) == 1 and entries[0].is_dir() else list(entries)
    suffixes = {file.suffix.lower() for file in files}
    if suffixes == {".npz"} and len(files) == 1:
        members = stored.members(files[0], "data")
        return {name: StoredValue(path=files[0], key="data", member=at) for name, at in members.items()}
    if suffixes == {".npy"} and len({file.stem for file in files}) == len(files):
        return {file.stem: StoredValue(path=file, key="data") for file in files}
    return {}


def _labels(array: ArrayRows) -> Sequence[str | None]:
    values = array.whole().reshape(array.shape[0], -1)
    if values.shape[1] != 1:
        if values.dtype.kind not in "biuf" or ((values != 0).sum(axis=1) != 1).any():
            message = (
                f"the labels in {array.file.path} have the shape {list(array.shape)}, and are not one-hot"
            )
            raise refusal("data_labels", message, key="data", hint="Give one class for each sample.")
        values = values.argmax(axis=1)
    if values.dtype.kind == "b":
        values = values.astype(int)
    return [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values.flat]
