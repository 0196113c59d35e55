"""The sets of inputs, and of recorded outputs, that a session's `data` names."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestra._base.files import require_regular
from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._data import polygraphy, raw, stored
from orchestra._data.convert import empty_message
from orchestra._data.stored import StoredValue, explained, reading
from orchestra._graph.model import Model
from orchestra.plugin import Finding

MOST_SETS = 10_000
_PB_NAME = re.compile(r"(input|output)_?(\d+)\.pb")
_BY_PREFERENCE = ((".npz", ".npy"), raw.SUFFIXES, (".json",))
_ARRAYS = (".npy", *raw.SUFFIXES)
_BESIDE_A_MODEL = ("test_data_set_0", "test_data_0.npz")


@dataclass(frozen=True)
class DataSet:
    inputs: dict[str, StoredValue] = field(default_factory=dict)
    outputs: dict[str, StoredValue] = field(default_factory=dict)
    warnings: tuple[Finding, ...] = ()
    incomplete: Finding | None = None
    """Why its recorded outputs were dropped, if they were."""
    unnamed: Path | None = None
    """Its file, if that holds one array and does not say what for."""


def holds_messages(entry: str | Path) -> bool:
    """Say whether it is a folder with `input_K.pb` or `output_K.pb`, and so one set of tensors."""
    try:
        return any(_PB_NAME.fullmatch(name.lower()) for name in os.listdir(entry))  # noqa: PTH208 - quicker
    except OSError:
        return False


def find_sets(model: Model, entry: Path) -> list[Path]:
    """Give the files and folders that one `data` entry stands for."""
    if holds_messages(entry):
        return [entry]
    with explained(entry, "data"):
        if not entry.is_dir():
            require_regular(entry)
            return [entry]
    entries = children(entry)
    if _is_one_set(model, entries):
        return [entry]
    folders = [child for child in entries if child.is_dir()]
    kinds = ([child for child in entries if child.suffix.lower() in each] for each in _BY_PREFERENCE)
    found = (
        [folder for folder in folders if folder.name.startswith("test_data_set")]
        or next(filter(None, kinds), [])
        or [folder for folder in folders if _is_one_set(model, children(folder))]
    )
    if not found:
        names = ", ".join(child.name for child in entries[:8]) or "nothing"
        hint = (
            f"Found {names}. Expected pictures, sound, text, input_0.pb, test_data_set_N folders, "
            "or .npz, .npy, .bin or .json."
        )
        raise refusal("data_empty", f"{entry} holds no test data", key="data", hint=hint)
    return found


def beside(model: Model) -> list[Finding]:
    """Mention the test data that came with a model, for a session that has no `data`."""
    path = Path(model.info.path)
    found = next(filter(Path.exists, map(path.with_name, _BESIDE_A_MODEL)), None)
    if found is None:
        return []
    message = f"{found.name} lies beside the model, and is not used"
    hint = f"To run on it, and check against any outputs that it holds, set data = {path.parent}"
    return [Finding(code="test_data_beside", severity="info", key="data", message=message, hint=hint)]


def open_sets(model: Model, path: Path, overridden: set[str], dims: Mapping[str, int]) -> list[DataSet]:
    """Check a file or folder against the model. `dims` shapes raw files."""
    findings: list[Finding] = []
    parsed: dict[Path, Any] = {}
    if path.is_dir():
        listed = [_list_folder(model, path, findings, parsed)]
    elif path.suffix.lower() == ".npz":
        listed = [_open_archive(model, path, findings)]
    elif path.suffix.lower() == ".json":
        listed = [_by_name(model, path, feed, findings) for feed in _list_json(path)]
    else:
        stored.check_format(path, "data")
        listed = [
            DataSet({_only_input(model, path, overridden): StoredValue(path=path, key="data")}, unnamed=path)
        ]
    for data in listed:
        if not (data.inputs or findings) and (missing := _missing(model, data, overridden)):
            findings.append(
                Finding(code="data_names", message=f"{path} has no value for {missing}", key="data")
            )
        for tensors, side in ((model.info.inputs, data.inputs), (model.info.outputs, data.outputs)):
            for tensor in (tensor for tensor in tensors if tensor.name in side):
                try:
                    file = side[tensor.name]
                    side[tensor.name] = stored.inspect(model, tensor, file, dims, parsed.pop(file.path, None))
                except RefusedError as error:
                    if tensor.name not in overridden:
                        findings += error.findings
    if findings:
        raise RefusedError(*findings)
    return [_without_idle_outputs(model, path, data, overridden) for data in listed]


def _missing(model: Model, data: DataSet, overridden: set[str]) -> str:
    given = overridden | data.inputs.keys()
    return ", ".join(t.name for t in model.info.inputs if not t.optional and t.name not in given)


def _without_idle_outputs(model: Model, path: Path, data: DataSet, overridden: set[str]) -> DataSet:
    if not (data.outputs and (missing := _missing(model, data, overridden))):
        return data
    message = f"{path} has no value for {missing}, so its recorded outputs cannot be used"
    warning = Finding(code="data_incomplete", severity="warning", key="data", message=message)
    return replace(data, outputs={}, incomplete=warning)


def _only_input(model: Model, path: Path, overridden: set[str]) -> str:
    names = [tensor.name for tensor in model.info.inputs]
    if path.stem in names:
        return path.stem
    names = names if len(names) == 1 else [name for name in names if name not in overridden]
    if len(names) != 1:
        message = f"{path} holds one array, but the model has {len(model.info.inputs)} inputs"
        hint = f"Use an .npz file with the keys {', '.join(names)}, or inputs.NAME.file for each."
        raise refusal("data_names", message, key="data", hint=hint)
    return names[0]


def _by_name(model: Model, path: Path, held: Mapping[str, StoredValue], findings: list[Finding]) -> DataSet:
    inputs, outputs = ([t.name for t in side] for side in (model.info.inputs, model.info.outputs))
    for name in held:
        if name not in inputs and name not in outputs:
            message = f'{path} holds "{name}", which is not an input or output of the model'
            hint = suggest(name, inputs + outputs, "The model has")
            findings.append(Finding(code="data_names", message=message, key="data", hint=hint))
    return DataSet({n: held[n] for n in inputs if n in held}, {n: held[n] for n in outputs if n in held})


def _list_json(path: Path) -> list[dict[str, StoredValue]]:
    with reading(path, "data"):
        feeds = polygraphy.read_feeds(path, "data")
    if len(feeds) > MOST_SETS:
        message = f"{path} holds {len(feeds):,} sets of inputs, and the limit is {MOST_SETS:,}"
        raise refusal("too_many_feeds", message, key="data")
    return [
        {name: StoredValue(path=path, key="data", content=npy) for name, npy in feed.items()}
        for feed in feeds
    ]


def _open_archive(model: Model, path: Path, findings: list[Finding]) -> DataSet:
    held = {
        name: StoredValue(path=path, key="data", member=at)
        for name, at in stored.members(path, "data").items()
    }
    inputs = [tensor.name for tensor in model.info.inputs]
    if list(held) == ["arr_0"] and len(inputs) == 1:
        return DataSet({inputs[0]: held["arr_0"]}, unnamed=path)
    if "inputs" in held and "inputs" not in inputs and held.keys() <= {"inputs", "outputs"}:
        held = _from_lists(model, path, held)
    return _by_name(model, path, held, findings)


def _from_lists(model: Model, path: Path, held: Mapping[str, StoredValue]) -> dict[str, StoredValue]:
    """The model zoo's older files hold a list of the inputs, and one of the outputs, in the model's order."""
    found: dict[str, StoredValue] = {}
    for member, tensors in (("inputs", model.info.inputs), ("outputs", model.info.outputs)):
        if member in held and tensors:
            with reading(path, "data"):
                shape, _ = stored.read_header(tensors[0], held[member])
            if shape[:1] != (len(tensors),):
                message = (
                    f'"{member}" in {path} is not a list of {len(tensors)}, as the model\'s {member} are'
                )
                raise refusal("data_names", message, key="data", hint=f"Its shape is {list(shape)}.")
            found |= {tensor.name: replace(held[member], item=item) for item, tensor in enumerate(tensors)}
    return found


def _is_one_set(model: Model, files: Sequence[Path]) -> bool:
    if any(_PB_NAME.fullmatch(file.name.lower()) for file in files):
        return True
    stems = {file.stem for file in files if file.suffix.lower() in _ARRAYS}
    others = any(file.suffix.lower() == ".npz" or file.name.startswith("test_data_set") for file in files)
    return not others and stems <= model.types.keys() and any(t.name in stems for t in model.info.inputs)


def _list_folder(model: Model, path: Path, findings: list[Finding], parsed: dict[Path, Any]) -> DataSet:
    """Also put in `parsed` each file's message, if it was read as the right kind."""
    entries = children(path)
    if not (files := [child for child in entries if child.suffix.lower() == ".pb"]):
        named = {
            file.stem: StoredValue(path=file, key="data")
            for file in entries
            if file.suffix.lower() in _ARRAYS
        }
        return _by_name(model, path, named, findings)
    found: dict[str, dict[str, StoredValue]] = {"input": {}, "output": {}}
    warnings = []
    for file in files:
        match = _PB_NAME.fullmatch(file.name.lower())
        role = match[1] if match else "input"
        names = [tensor.name for tensor in (model.info.inputs if role == "input" else model.info.outputs)]
        if not match or int(match[2]) >= len(names):
            message = f"{file} matches no {role} of the model"
        else:
            name = names[int(match[2])]
            with reading(file, "data"):
                content = empty_message(model.types[name])
                content.ParseFromString(file.read_bytes())
            if content.name in names and content.name != name:
                name = content.name
            else:
                parsed[file] = content
            if content.name not in ("", name):
                message = f'{file} names its tensor "{content.name}", and is taken for "{name}" by its number'
                warnings.append(Finding(code="stale_name", severity="warning", key="data", message=message))
            if name not in found[role]:
                found[role][name] = StoredValue(path=file, key="data")
                continue
            message = f'{file} and {found[role][name].path.name} both hold "{name}"'
        hint = f"Expected {', '.join(f'{role}_{k}.pb ({name})' for k, name in enumerate(names)) or 'none'}."
        findings.append(Finding(code="data_names", message=message, key="data", hint=hint))
    return DataSet(found["input"], found["output"], tuple(warnings))


def shown(entries: Sequence[str]) -> str:
    return ", ".join(entries[:3]) + (f" and {len(entries) - 3:,} more" if len(entries) > 3 else "")


def children(folder: Path) -> list[Path]:
    """Leave out hidden files: an archive from macOS has a "._" twin for each file."""
    with explained(folder, "data"):
        return sorted((child for child in folder.iterdir() if child.name[0] != "."), key=_natural_order)


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]
