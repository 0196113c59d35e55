"""The sets of inputs that a session's `data` gives to the checks and the timed runs."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import RefusedError, errors
from orchestra._config.preprocess import table_of
from orchestra._config.schema import SessionConfig
from orchestra._data import sets, strays
from orchestra._data.fitting import check_not_preprocessed
from orchestra._data.sets import DataSet
from orchestra._data.stored import StoredValue
from orchestra._graph.model import Model
from orchestra._protocol.preparer import DataFiles
from orchestra.plugin import Finding

MOST_FINDINGS = 20
_USUAL_SAMPLES = 4


@contextmanager
def collecting(findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        findings += error.findings


def read_data(
    model: Model, config: SessionConfig, findings: list[Finding]
) -> tuple[list[DataSet], list[Finding]]:
    """Give the sets in `data`, and notes on them. Whatever refuses them is added to `findings`."""
    if not config.data:
        given = [key for key in ("preprocess", "classes") if getattr(config, key) is not None]
        message = "has no effect, since there is no data"
        return [], [Finding(code="not_used", severity="warning", key=key, message=message) for key in given]
    with collecting(findings):
        if not all(map(sets.holds_messages, config.data)) and (found := _read_samples(model, config)):
            return found
        check_not_preprocessed(config)
        return _read_tensor_sets(model, config, findings)
    return [], []


def list_files(model: Model, config: SessionConfig) -> DataFiles:
    """Give what a lab's machine must be sent, or refuse the data as a run would."""
    from orchestra._data.listing import list_samples
    from orchestra._data.samples import open_samples
    from orchestra._models.companions import SAMPLE_FILES

    samples = open_samples(model, config)
    if samples is None or samples.kind == "tensors":
        refusals: list[Finding] = []
        found, _ = read_data(model, config, refusals)
        if refusals:
            raise RefusedError(*refusals)
        files = sorted(
            {file.path for data in found for file in (*data.inputs.values(), *data.outputs.values())}
        )
    else:
        files = samples.files
    by_path = {}
    for entry in map(Path, config.data):
        if entry.is_dir():
            by_path[str(entry)] = [str(file) for file in files if file.is_relative_to(entry)]
        elif listing := list_samples(
            [entry], table_of(config.preprocess)
        ):  # A table may name files anywhere.
            by_path[str(entry)] = [*map(str, dict.fromkeys(sample.file for sample in listing.samples))]
    if isinstance(config.preprocess, str) and Path(config.preprocess).is_dir():
        by_path[config.preprocess] = [str(Path(config.preprocess, name)) for name in SAMPLE_FILES]
    return DataFiles(by_path, are_samples=samples is not None and samples.kind != "tensors")


def _read_samples(model: Model, config: SessionConfig) -> tuple[list[DataSet], list[Finding]] | None:
    """Make a few of the pictures, clips, texts or rows, for each combination of `dims`."""
    from orchestra._data.samples import open_raw

    lists = {name: [size] if isinstance(size, int) else size for name, size in config.dims.items()}
    found: list[DataSet] = []
    notes: list[Finding] = []
    for sizes in itertools.product(*lists.values()):
        if (samples := open_raw(model, config, dict(zip(lists, sizes, strict=True)))) is None:
            return None
        wanted = config.checks.samples or _USUAL_SAMPLES
        picked = samples.spread(wanted * samples.batch)
        check_count(len(found) + len(picked) // samples.batch, [], "verify.samples")
        for start in range(0, len(picked), samples.batch):
            indices = picked[start : start + samples.batch]
            found.append(as_set(samples.arrays(*indices), samples[indices[0]].file))
        if not notes:
            message = f"{samples.describe(config.data)}; {samples.preprocessing}"
            if len(picked) < len(samples):
                names = strays.listed([samples[index].name for index in picked])
                message += f". Checks and timed runs use {len(picked):,} of them (verify.samples): {names}"
            notes = [Finding(code="data_used", severity="info", key="data", message=message), *samples.notes]
    return found, notes


def as_set(arrays: Mapping[str, NDArray[Any]], path: Path) -> DataSet:
    inputs = {}
    for name, array in arrays.items():
        np.save(saved := io.BytesIO(), array.astype(str) if array.dtype.hasobject else array)
        inputs[name] = StoredValue(
            path=path, key="data", content=saved.getvalue(), shape=array.shape, size_bytes=array.nbytes
        )
    return DataSet(inputs)


def _read_tensor_sets(
    model: Model, config: SessionConfig, findings: list[Finding]
) -> tuple[list[DataSet], list[Finding]]:
    entries, before = [Path(entry) for entry in config.data], len(findings)
    paths: list[Path] = []
    for entry in entries:
        with collecting(findings):
            paths += sets.find_sets(model, entry)
    check_count(len(paths), findings, "data")
    found: list[DataSet] = []
    for path in paths:
        with collecting(findings):
            found += sets.open_sets(model, path, set(config.inputs), single_sizes(config))
        check_count(len(found), findings, "data")
    if len(findings) > before:
        return found, []
    files = [*paths, *(Path(table.file) for table in config.inputs.values() if table.file)]
    used = {*files, *(file.parent for file in files), *model.files}
    used |= {file.path for data in found for file in (*data.inputs.values(), *data.outputs.values())}
    folders = [path for path in dict.fromkeys([*entries, *paths]) if path.is_dir()]
    notes = [
        *strays.check_unnamed(model, [data.unnamed for data in found if data.unnamed]),
        *strays.check_unread(model, folders, used),
        *_check_replaced(config, found),
    ]
    findings += errors(notes)
    if not checks_recorded_outputs(config):
        found = [replace(data, incomplete=None) for data in found]
    return found, [note for note in notes if note.severity != "error"]


def checks_recorded_outputs(config: SessionConfig) -> bool:
    """Say whether the config leaves it to the data to say what is expected."""
    return config.verify is not False and not (config.checks.against or config.checks.inputs)


def _check_replaced(config: SessionConfig, found: Sequence[DataSet]) -> Iterator[Finding]:
    """Refuse `inputs` tables that leave the data's values, or its recorded outputs, without a use."""
    if not config.inputs:
        return
    replaced = ", ".join(config.inputs)
    # With verify.inputs, these tables may be the ones that are checked in place of the data.
    if not config.checks.inputs and all(name in config.inputs for data in found for name in data.inputs):
        message = f"none of its values would be used, since inputs replaces {replaced}"
        hint = "Data sets its own shapes. To run on it, remove those tables from inputs."
        yield Finding(code="data_unused", key="data", message=message, hint=hint)
    elif checks_recorded_outputs(config) and any(data.outputs for data in found):
        message = f"its recorded outputs could not be used, since inputs sets {replaced}"
        hint = "Put those inputs in the data, or take the outputs out of it."
        yield Finding(code="data_unused", key="data", message=message, hint=hint)


def single_sizes(config: SessionConfig) -> dict[str, int]:
    lists = {name: [size] if isinstance(size, int) else size for name, size in config.dims.items()}
    return {name: sizes[0] for name, sizes in lists.items() if len(sizes) == 1}


def check_count(count: int, findings: Sequence[Finding], key: str = "dims") -> None:
    if count > sets.MOST_SETS:
        message = f"this makes {count:,} sets of inputs or more, and the limit is {sets.MOST_SETS:,}"
        too_many = Finding(code="too_many_feeds", message=message, key=key, hint="Use fewer sizes or files.")
        raise RefusedError(*list(dict.fromkeys(findings))[:MOST_FINDINGS], too_many)
