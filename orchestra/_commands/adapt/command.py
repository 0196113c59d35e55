"""Rewriting a model, writing its best conversion, and verifying that as `verify` would."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra._base.findings import FindingsError, RefusedError, under
from orchestra._commands.adapt import choosing, output
from orchestra._commands.adapt.search import RecipeSearch, verifying
from orchestra._commands.command import Command, Job, not_for_a_matrix
from orchestra._commands.unused import timing_keys
from orchestra._commands.verify import Verify
from orchestra._config.loading import Config
from orchestra._engine import chooser
from orchestra._engine.run import Run
from orchestra._engine.session import dump
from orchestra._engine.settings import make_candidate
from orchestra._judge.accuracy import drop_text
from orchestra._protocol.adapting import RewriteModel, Rewritten
from orchestra._protocol.events import Adapted
from orchestra._result.adaptation import Adaptation
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding

_OPEN_TIMEOUT_S = 120.0


@dataclass(frozen=True)
class Adapt(Command):
    NAME = "adapt"
    folder: str
    max_drop: float

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        [config] = configs
        run.note(timing_keys(config, self.NAME))
        if config.matrix:
            raise not_for_a_matrix("adapted")
        if findings := list(_unfit_keys(config)):
            raise RefusedError(*findings)
        output.check_folder(Path(self.folder))
        [(name, session)] = config.sessions.items()
        if session.data:
            limits = [*session.require, f"accuracy.drop <= {100 * self.max_drop:g}%"]
            config = replace(config, sessions={name: session.model_copy(update={"require": limits})})
        return [Job(configs=(config,))]

    async def execute(self, run: Run, job: Job) -> None:
        [config] = job.configs
        rewritten = await _rewrite(run, config)
        run.open_folder()
        adaptation, model = rewritten.adaptation, Path(rewritten.path)
        run.record(Adapted(adaptation=adaptation))
        if rewritten.recipes:
            search = RecipeSearch(run, config, rewritten, self.max_drop)
            if (best := await search.best()) is None:
                run.note([self._none_met(search.adaptation)])
                return
            adaptation, model = replace(search.adaptation, chosen=best), search.file_of(best)
        else:
            run.note([_only_rewritten(config)])
        folder = Path(self.folder).absolute()
        final = verifying(config, rewritten, folder / output.MODEL)
        output.write_folder(run, folder, model, rewritten.companions, final)
        run.record(Adapted(adaptation=replace(adaptation, model=str(folder / output.MODEL))))
        await Verify(script_in=str(folder)).execute(run, Job(configs=(final,)))
        case = run.judged("")
        if case.script and case.verdict in ("pass", "inconclusive"):
            (folder / output.SCRIPT).write_text(case.script, encoding="utf-8")
        if any(map(_lacks_samples, case.sessions.values())):
            run.note([_how_to_prove(adaptation, Path(self.folder))])

    def _none_met(self, adaptation: Adaptation) -> Finding:
        message = f"no recipe that the target takes stays within a drop of {100 * self.max_drop:g}%"
        taken = [recipe for recipe in adaptation.recipes if not recipe.problem]
        best = min(taken, key=choosing.drop_of, default=None)
        if best is None or best.accuracy is None or best.accuracy.drop is None:
            return Finding(code="no_recipe", message=message, hint="The table says what stopped each.")
        drop = drop_text(best.metric, best.accuracy.drop, best.accuracy.drop_interval)
        hint = "No model was written. Raise --max-drop to take that one."
        return Finding(code="no_recipe", message=f"{message}; the best, {best.name}, loses {drop}", hint=hint)


def _unfit_keys(config: Config) -> Iterator[Finding]:
    if len(config.sessions) > 1:
        yield Finding(code="not_adaptable", key="sessions", message="adapt takes one model at a time")
    for name, session in config.sessions.items():
        keys = {
            "generate": session.generate,
            "stream": session.stream,
            "if_missing": session.if_missing,
            "verify": session.verify is False,
            "verify.against": session.checks.against,
        }
        if any(limit.startswith("accuracy.drop") for limit in session.require):
            message, hint = "cannot limit accuracy.drop in adapt", "Use --max-drop."
            yield Finding(code="not_adaptable", key=f"sessions.{name}.require", message=message, hint=hint)
        for key in filter(keys.get, keys):
            message = "cannot be used with adapt"
            yield Finding(code="not_adaptable", key=f"sessions.{name}.{key}", message=message)


async def _rewrite(run: Run, config: Config) -> Rewritten:
    """An absent target is refused before the long work."""
    [(name, session)] = config.sessions.items()
    try:
        described = await chooser.describe(run, session.provider)
        request = make_candidate(name, session, described, config.base_dir, run.secrets).request
        worker = run.new_worker(session.python, [request.plugin])
        _, absent = await chooser.absence(run.preparer, worker, request, _OPEN_TIMEOUT_S)
        await worker.dismiss()
        if absent:
            raise RefusedError(absent)
        command = RewriteModel(
            config=dump(session), request=request, folder=str(run.scratch), seed=config.run.seed
        )
        rewritten = await run.preparer.call(command)
    except FindingsError as error:
        if error.verdict == "crashed":
            run.open_folder()  # For its log.
        raise type(error)(*under(f"sessions.{name}", error.findings)) from None
    run.note(under(f"sessions.{name}", rewritten.findings))
    return rewritten


def _lacks_samples(session: SessionResult) -> bool:
    if session.accuracy is None or session.accuracy.time_limit_s:
        return False
    return any(each.verdict == "inconclusive" for each in session.thresholds)


def _how_to_prove(adaptation: Adaptation, folder: Path) -> Finding:
    """The count that a limit asks for is of judging samples, and adapting again would leave only half."""
    message = f"the model is written, but the {adaptation.judging:,} samples left to judge it do not prove it"
    hint = f"Add samples to the data, and give {folder / output.CONFIG} to orchestra verify."
    return Finding(code="few_left_to_judge", severity="warning", message=message, hint=hint)


def _only_rewritten(config: Config) -> Finding:
    [session] = config.sessions.values()
    if session.data:
        message = "the target takes no smaller form, so the model was only rewritten"
        return Finding(code="only_rewritten", severity="warning", message=message)
    message = "with no data, only exact rewrites were made, and nothing was quantised"
    hint = "To quantise it, give real samples: --data PATH"
    return Finding(code="only_rewritten", severity="warning", message=message, hint=hint)
