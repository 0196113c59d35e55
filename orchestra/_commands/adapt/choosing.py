"""Which of the recipes that were tried is the one to write."""

from __future__ import annotations

import math
from collections.abc import Sequence

from orchestra._result.adaptation import RecipeResult

_NEARLY_ALL = 0.9
_SAME_SIZE = 1.25  # Wider activations add a few nodes, and wider weights double the size.


def drop_of(recipe: RecipeResult) -> float:
    drop = recipe.accuracy.drop if recipe.accuracy else None
    return math.inf if drop is None else drop


def settles_it(recipe: RecipeResult, limit: float) -> bool:
    """Say whether no dearer recipe need be tried. One that barely meets the limit may miss it when judged."""
    if not _meets(recipe, limit) or not _is_placed(recipe):
        return False
    interval = recipe.accuracy.drop_interval if recipe.accuracy else None
    return drop_of(recipe) <= limit / 2 or bool(interval and interval[1] <= limit)


def best(recipes: Sequence[RecipeResult], limit: float) -> RecipeResult | None:
    """Of those within the limit, take those that are placed best; of those the smallest; then the truest."""
    within = [recipe for recipe in recipes if _meets(recipe, limit)]
    if not within:
        return None
    if not any(map(_is_placed, within)):
        return max(within, key=lambda recipe: recipe.work_share or 0.0)
    placed = list(filter(_is_placed, within))
    smallest = min(recipe.size_bytes or 0 for recipe in placed)
    return min((each for each in placed if (each.size_bytes or 0) <= _SAME_SIZE * smallest), key=drop_of)


def _meets(recipe: RecipeResult, limit: float) -> bool:
    return not recipe.problem and drop_of(recipe) <= limit


def _is_placed(recipe: RecipeResult) -> bool:
    return recipe.work_share is None or recipe.work_share >= _NEARLY_ALL
