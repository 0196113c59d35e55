"""Trying recipes from cheap to dear, until one is accurate, on the device, and right there."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import errors
from orchestra._commands.adapt import choosing
from orchestra._config.loading import Config
from orchestra._engine import loading
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._protocol.adapting import Rewritten, TryRecipe
from orchestra._protocol.events import Adapted
from orchestra._result.adaptation import Adaptation, RecipeResult
from orchestra._result.run import Result


class RecipeSearch:
    def __init__(self, run: Run, config: Config, rewritten: Rewritten, max_drop: float) -> None:
        self._run, self._config, self._rewritten, self._max_drop = run, config, rewritten, max_drop
        self._tried: dict[str, RecipeResult] = {}

    @property
    def adaptation(self) -> Adaptation:
        return replace(self._rewritten.adaptation, recipes=list(self._tried.values()))

    def file_of(self, name: str) -> Path:
        return self._run.scratch / f"recipe-{self._rewritten.recipes.index(name)}.onnx"

    async def best(self) -> str | None:
        """Only the best so far is run on the target, since a simulator is slow."""
        while True:
            await self._climb()
            if (recipe := choosing.best(self.adaptation.recipes, self._max_drop)) is None:
                return None
            self._run.observer.milestone(f"checking {recipe.name} on the target")
            result = await self._trial(recipe.name, loading.prepare)
            if result.verdict not in ("fail", "crashed"):
                return recipe.name
            self._record(replace(recipe, problem=f"fails on the target: {_first_error(result)}"))

    async def _climb(self) -> None:
        for name in self._rewritten.recipes:
            if name not in self._tried:
                self._record(await self._try(name))
            if choosing.settles_it(self._tried[name], self._max_drop):
                return

    async def _try(self, name: str) -> RecipeResult:
        self._run.observer.milestone(f"trying the recipe: {name}")
        recipe = await self._run.preparer.call(TryRecipe(name, str(self.file_of(name))))
        if recipe.problem:
            return recipe
        self._run.observer.phase(f"loading {name} on the target")
        result = await self._trial(name, _place)
        shares = (session.work_share for case in result.cases for session in case.sessions.values())
        return replace(recipe, work_share=next(shares, None), problem=_first_error(result))

    async def _trial(self, name: str, work: Callable[[Case], Awaitable[None]]) -> Result:
        """It is a run of its own, so that a failure, or a compiler's crash, costs one recipe."""
        config = verifying(self._config, self._rewritten, self.file_of(name), require=[])

        async def conduct(trial: Run) -> None:
            async with Case(trial, config) as case:
                await case.choose(timed=False)
                await loading.make_inputs(case, one_sample=True)
                await work(case)
                await case.close()

        return await Run(Result(command="plan"), config.run, interrupt=self._run.interrupt).conduct(conduct)

    def _record(self, recipe: RecipeResult) -> None:
        self._tried[recipe.name] = recipe
        self._run.record(Adapted(adaptation=self.adaptation))


def verifying(config: Config, rewritten: Rewritten, model: Path, **keys: Any) -> Config:
    """Give the user's config for a conversion, held to the original on samples that did not shape it."""
    [(name, session)] = config.sessions.items()
    changes: dict[str, Any] = {
        "model": str(model),
        "dims": {dim: session.dims[dim] for dim in rewritten.free_dims},
        "verify": session.checks.model_copy(update={"against": session.model}),
        "exclude": [*session.exclude, *rewritten.used_samples],
    }
    return replace(config, sessions={name: session.model_copy(update=changes | keys)})


async def _place(case: Case) -> None:
    """Requests are slow on a simulator, so they are sent only if nothing else shows where the nodes run."""
    await loading.load(case, bind=not all(session.opened.counts_nodes for session in case.models))


def _first_error(result: Result) -> str:
    findings = errors([*result.findings, *(each for case in result.cases for each in case.findings)])
    return findings[0].message if findings else ""
