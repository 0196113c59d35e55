"""Trying recipes from cheap to dear, writing the best, and verifying it as `verify` would."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import FindingsError, RefusedError, errors, under
from orchestra._commands.adapt import choosing, output
from orchestra._commands.command import Command, Job, not_for_a_matrix
from orchestra._commands.unused import timing_keys
from orchestra._commands.verify import Verify
from orchestra._config.loading import Config
from orchestra._config.schema import SessionConfig
from orchestra._engine import chooser, loading
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import dump
from orchestra._engine.settings import make_candidate
from orchestra._judge.accuracy import drop_text
from orchestra._protocol.adapting import RewriteModel, Rewritten, TryRecipe
from orchestra._protocol.events import Adapted
from orchestra._result.adaptation import Adaptation, RecipeResult
from orchestra._result.run import Result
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
            adaptation = await self._climb(run, config, rewritten)
            if (best := choosing.best(adaptation.recipes, self.max_drop)) is None:
                run.note([self._none_met(adaptation)])
                return
            adaptation = replace(adaptation, chosen=best.name)
            model = _file_of(run, adaptation.recipes.index(best))
        else:
            run.note([_only_rewritten(config)])
        folder = Path(self.folder).absolute()
        final = self._verifying(config, rewritten, folder / output.MODEL)
        output.write_folder(run, folder, model, rewritten.companions, final)
        run.record(Adapted(adaptation=replace(adaptation, model=str(folder / output.MODEL))))
        await Verify(script_in=str(folder)).execute(run, Job(configs=(final,)))
        case = run.judged("")
        if case.script and case.verdict in ("pass", "inconclusive"):
            (folder / output.SCRIPT).write_text(case.script, encoding="utf-8")

    async def _climb(self, run: Run, config: Config, rewritten: Rewritten) -> Adaptation:
        adaptation = rewritten.adaptation
        for number, name in enumerate(rewritten.recipes):
            path = _file_of(run, number)
            run.observer.milestone(f"trying the recipe: {name}")
            recipe = await run.preparer.call(TryRecipe(name, str(path)))
            if not recipe.problem:
                run.observer.phase(f"loading {name} on the target")
                recipe = await _placed(run, _of_model(config, rewritten, path, verify=False), recipe)
            adaptation = replace(adaptation, recipes=[*adaptation.recipes, recipe])
            run.record(Adapted(adaptation=adaptation))
            if choosing.settles_it(recipe, self.max_drop):
                break
        return adaptation

    def _verifying(self, config: Config, rewritten: Rewritten, model: Path) -> Config:
        [session] = config.sessions.values()
        checks = session.checks.model_copy(update={"against": session.model})
        unseen = [*session.exclude, *rewritten.used_samples]
        return _of_model(config, rewritten, model, verify=checks, exclude=unseen)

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


async def _placed(run: Run, config: Config, recipe: RecipeResult) -> RecipeResult:
    """Load a conversion in a run of its own, so that its failure, or a compiler's crash, costs one recipe."""

    async def load(trial: Run) -> None:
        async with Case(trial, config) as case:
            await case.choose(timed=False)
            await loading.make_inputs(case, one_sample=True)
            await loading.load(case)
            await case.close()

    trial = Run(Result(command="plan"), config.run, interrupt=run.interrupt)
    result = await trial.conduct(load)
    findings = errors([*result.findings, *(each for case in result.cases for each in case.findings)])
    shares = [session.work_share for case in result.cases for session in case.sessions.values()]
    problem = findings[0].message if findings else ""
    return replace(recipe, work_share=next(iter(shares), None), problem=problem)


def _of_model(config: Config, rewritten: Rewritten, model: Path, **keys: Any) -> Config:
    """Give the user's config, for a conversion."""
    [(name, session)] = config.sessions.items()
    dims = {dim: session.dims[dim] for dim in rewritten.free_dims}
    if keys["verify"] is False:  # The exporter's files are not beside it.
        keys |= {"data": [], "preprocess": None, "classes": None, "exclude": [], "require": []}
    changed: SessionConfig = session.model_copy(update={"model": str(model), "dims": dims, **keys})
    return replace(config, sessions={name: changed})


def _file_of(run: Run, number: int) -> Path:
    return run.scratch / f"recipe-{number}.onnx"


def _only_rewritten(config: Config) -> Finding:
    [session] = config.sessions.values()
    if session.data:
        message = "the target takes no smaller form, so the model was only rewritten"
        return Finding(code="only_rewritten", severity="warning", message=message)
    message = "with no data, only exact rewrites were made, and nothing was quantised"
    hint = "To quantise it, give real samples: --data PATH"
    return Finding(code="only_rewritten", severity="warning", message=message, hint=hint)
