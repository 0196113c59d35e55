"""Carrying out a command line, as an ordinary case whose run folder is left only if the command is killed."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from orchestra._base.findings import RefusedError, errors
from orchestra._config.loading import Config, from_dict
from orchestra._config.schema import RunConfig
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.chooser import describe
from orchestra._engine.observer import Observer
from orchestra._engine.run import Run
from orchestra._engine.settings import make_candidate
from orchestra._engine.signals import Interrupt
from orchestra._perf_test import devices, inputs, output, providers
from orchestra._perf_test.flags import CommandLine, mistake, warning
from orchestra._perf_test.samples import statistics
from orchestra._perf_test.translation import SESSION, SessionPart, in_flag_terms, run_table, session_part
from orchestra._protocol import spool
from orchestra._protocol.preparer import ReadSignature
from orchestra._providers.discovery import installed_names
from orchestra._result.run import Result
from orchestra._scenarios.measure import measure
from orchestra._store.destinations import FileKind, check_file
from orchestra._store.folder import DEFAULT_PARENT
from orchestra.plugin import Finding

_POLL_S = 0.25


class PerfTest:
    """`run` it, and then read `lines`, `log` and `findings` while `scratch` still exists. Then `close` it."""

    def __init__(self, command: CommandLine, scratch: Path) -> None:
        self.command = command
        self.result = Result(command="perf-test", findings=list(command.warnings))
        self._scratch, self._spool = scratch, scratch / "samples"
        self._lines: list[str] = []
        self._groups: dict[str, str] = {}

    async def run(self, observer: Observer, interrupt: Interrupt) -> None:
        settings = RunConfig.model_validate(run_table(self.command))
        self.result = await Run(self.result, settings, observer, interrupt).conduct(self._body)

    def close(self) -> None:
        """Remove the run folder, since the old tool leaves none."""
        if self.result.folder:
            shutil.rmtree(self.result.folder, ignore_errors=True)
            with contextlib.suppress(OSError):
                Path(DEFAULT_PARENT).rmdir()

    def findings(self) -> list[Finding]:
        found = [*self.result.findings, *(each for case in self.result.cases for each in case.findings)]
        return [in_flag_terms(finding, self.command) for finding in found]

    def log(self) -> Iterator[str]:
        """What the runtime and its providers printed. A crash's finding quotes the last lines itself."""
        if not self.result.folder or (self.result.verdict == "crashed" and not self.command["v"]):
            return
        with (
            contextlib.suppress(OSError, ValueError),
            Path(self.result.folder, "log.jsonl").open("rb") as file,
        ):
            for record in map(json.loads, file):
                if "source" in record:
                    yield f"[{record['level']}:{record['source']}] {record['event']}"

    def lines(self) -> Iterator[str]:
        """For stdout. The result file is written first, so that a closed pipe cannot cost it."""
        measured = self._measured()
        filed = measured is not None and self._write_result_file(measured)
        yield from self._lines
        if measured:
            yield from output.report(self.command, measured, filed=filed)
        elif self.result.verdict in ("fail", "crashed") and (failures := errors(self.findings())):
            yield f"Run failed:{failures[0].message}"

    async def _body(self, run: Run) -> None:
        parent = DEFAULT_PARENT if os.path.lexists(DEFAULT_PARENT) else os.curdir
        run.store_in(None if os.access(parent, os.W_OK) else self._scratch / "run", "perf-test", {})
        run.open_folder()
        if self.command["list_ep_devices"]:
            self._lines += devices.listing(self.command, await devices.find_devices(run, self.command))
            return
        config, announcements = await self._translate(run)
        if self.command["emit-config"]:
            described = await describe(run, config.sessions[SESSION].provider)
            make_candidate(SESSION, config.sessions[SESSION], described, config.base_dir, run.secrets)
            self._lines.append(run.config_text(config).rstrip("\n"))
            return
        self._check_outputs(run)
        async with Case(run, config) as case:
            await case.choose(timed=True, must_verify=False)  # Scripts rely on the old tool's statuses.
            self._lines += map(run.secrets.mask_text, announcements)
            try:
                await self._carry_out(case)
            finally:
                with case.editing(case.sessions[0]) as result:
                    result.verify.evidence = None  # It goes with the folder.
            await case.close()

    async def _translate(self, run: Run) -> tuple[Config, tuple[str, ...]]:
        command, installed = self.command, installed_names()
        part = session_part(command)
        if devices.uses_devices(command):
            part += devices.device_part(command, await devices.find_devices(run, command))
        else:
            table = (await describe(run, command["e"])).info.options if command["e"] in installed else ()
            known = [name for option in table for name in (option.name, *option.aliases)]
            part += providers.provider_part(command, installed, known)
        model = await run.preparer.call(
            ReadSignature(part.keys["model"], tuple(inputs.data_folders(command)))
        )
        part += inputs.input_part(command, model, providers.reshaped_inputs(part))
        if command["n"]:
            part += SessionPart({"verify": False})
        tables = {"run": run_table(command), "sessions": {SESSION: part.keys}}
        config = from_dict(tables, Path.cwd(), "", Path(command.model).stem, tolerant=True)
        run.note([*part.findings, *config.warnings])
        return config, part.announcements

    def _check_outputs(self, run: Run) -> None:
        command = self.command
        for name, flag in (("u", "u"), ("compile_model_path", "compile_ep_context")):
            if flag in command and Path(command[name]).resolve() == Path(command.model).resolve():
                raise RefusedError(
                    mistake(name, f"would overwrite the model, {command.model}\nName another file.")
                )
        if command["compile_ep_context"]:
            path = Path(command["compile_model_path"]).absolute()
            run.receipts.reserve(path, FileKind("compiled model"), "--compile_model_path")
        if command.result_file is not None:
            check_file(Path(command.result_file), output.RESULT_FILE)

    async def _carry_out(self, case: Case) -> None:
        command, (session,) = self.command, case.sessions
        if command["compile_ep_context"] or not command["n"]:
            await loading.make_inputs(case, one_sample=True)
        await loading.prepare(case, bind=not command["n"])
        if command["compile_ep_context"]:
            if session.result.verify.verdict == "fail":
                return
            self._export(case)
            if command["compile_only"]:
                return
            self._lines += ["", "> Running EP context model..."]
        if command["n"]:
            self._lines += ["", output.creation_line(session.result.load_s or 0.0)]
            return
        labels = (feed.label for feed in session.job.feeds.timed)
        self._groups = dict(zip(labels, inputs.group_titles(command["data_shape"]), strict=False))
        await windows.warm_up(case)
        case.run.family.tasks.start_soon(_stop_at_first_failure, case)
        await measure(case, replace(windows.timed_window(case.settings), spool=str(self._spool)))
        await windows.check_after_window(case)

    def _export(self, case: Case) -> None:
        path, compiled = self.command["compile_model_path"], case.sessions[0].result.compile
        assert compiled is not None
        try:
            case.compiled[SESSION].export(Path(path).absolute(), overwrite=True)
        except OSError as error:
            raise RefusedError(
                mistake("compile_model_path", f"cannot write {path}: {error.strerror}")
            ) from None
        if compiled.cached:
            message = "the model came from the compile cache; the time is that of the run that compiled it"
            case.run.note([warning("compile_ep_context", message, "cached")])
        self._lines += output.compile_lines(compiled.cold_load_s, path)

    def _measured(self) -> output.Measured | None:
        """None when a request failed: figures for the rest would pass for those of the whole run."""
        if not self._spool.exists() or self.result.verdict == "crashed":
            return None
        case = self.result.cases[0]
        session = case.sessions[SESSION]
        figures = statistics(partial(spool.read, self._spool))
        if figures is None or session.failures or figures.count != session.requests:
            return None
        return output.Measured(case, session, self._spool, figures, self._groups)

    def _write_result_file(self, measured: output.Measured) -> bool:
        if self.command.result_file is None:
            return False
        try:
            output.append_rows(self.command, measured)
        except OSError as error:
            message = f"cannot write the result file {self.command.result_file}: {error.strerror}"
            self.result._note([Finding(code="write_failed", message=message)], "refused")
            return False
        return True


async def _stop_at_first_failure(case: Case) -> None:
    """No figure will be printed, so the rest of ten minutes would be wasted."""
    while not case.ledger.tallies[SESSION].errors:
        await anyio.sleep(_POLL_S)
    await case.sessions[0].worker.stop_window(abort=False)
