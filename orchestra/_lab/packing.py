"""Making a config fit to travel: its files listed by hash, and its paths relative to a job's folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import tomllib

from orchestra._base.codec import encode
from orchestra._base.digests import file_digest
from orchestra._base.findings import RefusedError, refusal, under
from orchestra._commands.command import Command, Job
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._config.preprocess import names_function
from orchestra._config.schema import SessionConfig
from orchestra._config.tables import WRITTEN_FILES, absolute, resolved
from orchestra._config.verification import original_model
from orchestra._config.writing import to_toml
from orchestra._engine.run import Run
from orchestra._engine.session import dump
from orchestra._lab.messages import PackedConfig, PackedJob
from orchestra._protocol.conformance import CaseFiles
from orchestra._protocol.preparer import DataFiles, ListData, ListFiles

Keys = tuple[str | int, ...]

_MACHINES_OWN = ("python", "library")
_PROBE = "a/b"
_MODEL_SUFFIXES = (".onnx", ".ort")


class Sources:
    """The client's files. Each is read once in a run, however many jobs need it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._digests: dict[Path, str] = {}
        self._models: dict[str, list[Path]] = {}

    def digest(self, path: Path) -> str:
        if path not in self._digests:
            try:
                self._digests[path] = file_digest(path)
            except OSError as error:
                raise refusal("file_unreadable", f"cannot read {path}: {error.strerror}") from None
        return self._digests[path]

    async def of_model(
        self, source: str, generate: dict[str, Any] | None = None, for_samples: bool = False
    ) -> list[Path]:
        """Give the model's own file, and then the others that it needs."""
        if (key := repr((source, generate, for_samples))) not in self._models:
            self._models[key] = [
                *map(Path, await self.run.preparer.call(ListFiles(source, generate, for_samples)))
            ]
        return self._models[key]

    async def of_data(self, session: SessionConfig) -> DataFiles:
        if not session.data:
            return DataFiles({})
        return await self.run.preparer.call(ListData(dump(session)))


class JobFiles:
    """The files of one job. Those that lie together on the client do so on the machine."""

    def __init__(self, sources: Sources) -> None:
        self.spellings: dict[str, str] = {}
        """What the user calls each file and folder, by its name in the job's folder."""
        self.by_digest: dict[str, Path] = {}
        self._sources = sources
        self._roots: dict[Path, str] = {}
        self._paths: dict[str, Path] = {}

    async def pack(self, command: Command, job: Job) -> PackedJob:
        run = self._sources.run
        configs = [await self._pack_config(config, job.tests) for config in job.configs]
        return PackedJob(
            command=f"{type(command).__module__}:{type(command).__qualname__}",
            options=encode(command),
            job=replace(job, configs=()),
            configs=tuple(configs),
            files=await anyio.to_thread.run_sync(self._hash_all, abandon_on_cancel=True),
            title=f"{command.NAME} {Path(run.state.result.source).name}".strip(),
            strict=run.strict,
        )

    def _hash_all(self) -> dict[str, str]:
        digests = dict.fromkeys(self._paths, "")
        for name, path in self._paths.items():
            if not path.is_dir():
                digests[name] = self._sources.digest(path)
                self.by_digest[digests[name]] = path
        return digests

    async def _pack_config(self, config: Config, tests: Sequence[CaseFiles]) -> PackedConfig:
        """With `tests`, the config's model is a tree, of which only their files go."""
        tables = tomllib.loads(to_toml(config))
        tables["run"] = {key: v for key, v in tables["run"].items() if key in config.run.model_fields_set}
        for name, session in tables["sessions"].items():
            try:
                await self._pack(session, config.sessions[name], Path(config.base_dir), tests)
            except RefusedError as error:
                raise RefusedError(*under(f"sessions.{name}", error.findings)) from None
        return PackedConfig(source=config.source, tables=tables, warnings=config.warnings)

    async def _pack(
        self, session: dict[str, Any], config: SessionConfig, base_dir: Path, tests: Sequence[CaseFiles]
    ) -> None:
        """Add the files that a session names, and put their names on the machine in its table."""
        data = [await self._sources.of_data(each) for each in candidates(config)]
        # The loader alone knows which keys are paths: they are those that it would make absolute.
        as_paths = dict(_texts(resolved(_changed(session, lambda *_: _PROBE), base_dir)))
        packed: dict[Keys, str] = {}
        for keys, text in _texts(session):
            if keys[-1] in WRITTEN_FILES and "session_options" in keys:
                message = "would write a file that stays on the machine"
                raise refusal("not_for_a_lab", message, key=f"session_options.{keys[-1]}", hint="Remove it.")
            if keys[-2:-1] == ("options",):
                if self._is_file_option(str(keys[-1]), path := absolute(text, base_dir)):
                    packed[keys] = self._add(path, [Path(path)])
            elif (
                as_paths.get(keys, _PROBE) == _PROBE
                or keys[-1] in _MACHINES_OWN
                or text.startswith("builtin:")
                or (keys[-1] == "against" and not original_model(text))
            ):
                continue
            elif tests and keys == ("model",):
                packed[keys] = self._add(text, await self._of_tests(config, tests))
            elif keys[-1] in ("model", "against") or text.lower().endswith(_MODEL_SUFFIXES):
                generate = _generate_table(session) if keys in (("model",), ("verify", "against")) else None
                files = await self._sources.of_model(text, generate, any(each.are_samples for each in data))
                packed[keys] = self._add(text, files)
            elif names_function(text):
                file, _, function = text.rpartition(":")
                packed[keys] = f"{self._add(file, [Path(file)])}:{function}"
            else:
                within = [Path(file) for each in data for file in each.by_path.get(text, ())]
                packed[keys] = self._add(text, [Path(text), *within])
        session.update(_changed(session, packed.get))

    async def _of_tests(self, config: SessionConfig, tests: Sequence[CaseFiles]) -> list[Path]:
        root = Path(config.model)
        files = [root]
        for test in tests:
            model, sets = root / test.model, [root / name for name in test.data]
            files += [model, *sets]
            try:
                files += await self._sources.of_model(str(model))
                own = config.model_copy(update={"model": str(model), "data": [*map(str, sets)]})
                data = await self._sources.of_data(own)
                files += [Path(file) for listed in data.by_path.values() for file in listed]
            except RefusedError:  # The machine must find the same fault, which then costs only this test.
                files += [file for folder in sets for file in folder.glob("[!.]*")]
        return files

    def _is_file_option(self, key: str, path: str) -> bool:
        """A folder, such as a provider's cache, is the machine's own."""
        options = (option for each in self._sources.run.described.values() for option in each.info.options)
        takes_path = any(key in (o.name, *o.aliases) and o.type in ("path", "any") for o in options)
        return takes_path and os.path.isfile(path)  # noqa: PTH113 - never raises

    def _add(self, spelling: str, paths: list[Path]) -> str:
        """Give the name of the first. One that is missing here is missing there, and is refused as ever."""
        paths = [Path(os.path.normpath(path)) for path in paths]
        root = Path(os.path.commonpath([path.parent for path in paths]))
        folder = self._roots.setdefault(root, f"files/{len(self._roots)}")
        names = [f"{folder}/{path.relative_to(root).as_posix()}" for path in paths]
        self._paths |= {
            n: path for n, path in zip(names, paths, strict=True) if path.is_file() or path.is_dir()
        }
        self.spellings |= {folder: str(root), names[0]: spelling}
        return names[0]


def _generate_table(session: dict[str, Any]) -> dict[str, Any] | None:
    asked = session.get("generate", False)
    if isinstance(asked, dict):
        return asked
    return {} if asked else None


def _texts(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*keys, key))


def _changed(value: Any, change: Callable[[Keys, str], str], keys: Keys = ()) -> Any:
    if isinstance(value, dict):
        return {key: _changed(item, change, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(item, change, (*keys, index)) for index, item in enumerate(value)]
    return change(keys, value) if isinstance(value, str) else value
