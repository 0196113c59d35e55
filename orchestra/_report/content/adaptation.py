"""What `adapt` changed, and each recipe that it tried."""

from __future__ import annotations

from orchestra._base.units import format_size
from orchestra._judge.accuracy import drop_text
from orchestra._report.content import phrases
from orchestra._report.document import Block, Notes, Table
from orchestra._result.accuracy import ACCURACY_METRICS
from orchestra._result.adaptation import Adaptation, RecipeResult


def summary(adaptation: Adaptation | None) -> list[Block]:
    if adaptation is None:
        return []
    notes = [f"Rewrites: {'; '.join(adaptation.rewrites) or 'none was needed'}."]
    if adaptation.calibrating:
        notes.append(
            f"Samples: {adaptation.calibrating:,} calibrate, {adaptation.choosing:,} choose the recipe, "
            f"and {adaptation.judging:,} others judge it."
        )
    problems = [f"{recipe.name}: {recipe.problem}" for recipe in adaptation.recipes if recipe.problem]
    written = [f"Wrote {adaptation.model}"] if adaptation.model else []
    return [Notes(notes), _recipes(adaptation), Notes(problems + written)]


def _recipes(adaptation: Adaptation) -> Table:
    scored = next((recipe for recipe in adaptation.recipes if recipe.accuracy), None)
    if scored is None or scored.accuracy is None or scored.accuracy.original is None:
        return Table([], [])
    metric = ACCURACY_METRICS[scored.metric]
    original = ["original", format_size(adaptation.original_bytes), metric.format(scored.accuracy.original)]
    rows = [[*original, "", "", ""], *(_row(recipe, adaptation.chosen) for recipe in adaptation.recipes)]
    return Table(["recipe", "size", metric.title, "drop", "work on device", ""], rows)


def _row(recipe: RecipeResult, chosen: str | None) -> list[str]:
    size = value = drop = share = phrases.NONE
    if recipe.size_bytes:
        size = format_size(recipe.size_bytes)
    if recipe.accuracy and recipe.accuracy.value is not None and recipe.accuracy.drop is not None:
        value = ACCURACY_METRICS[recipe.metric].format(recipe.accuracy.value)
        drop = drop_text(recipe.metric, recipe.accuracy.drop, None)
        if recipe.accuracy.drop < 0:
            drop = f"-{drop}"
    if recipe.work_share is not None:
        share = f"{int(recipe.work_share * 1000) / 10:g}%"  # Never rounded up to all of it.
    return [recipe.name, size, value, drop, share, "chosen" if recipe.name == chosen else ""]
