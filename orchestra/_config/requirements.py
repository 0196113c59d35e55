"""Merging a session's layers, so that no limit in `require` is lost by accident."""

from __future__ import annotations

from typing import Any

from orchestra._config.tables import merge
from orchestra._judge.thresholds import parse_threshold


class _FromScratch(list[Any]):
    """Limits that follow a `require = []`, and so replace those of any layer below them."""


def merge_session(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Put `over` on `base`. Limits add up; one on the same metric replaces, and `[]` clears them."""
    merged = merge(base, over)
    if "require" in base and "require" in over:
        merged["require"] = _added(base["require"], over["require"])
    return merged


def _added(earlier: Any, later: Any) -> Any:
    if _starts_over(later):
        return later
    # A malformed value is kept as it is, for validation to report.
    if (new := _by_metric(later)) is None:
        return later
    if (old := _by_metric(earlier)) is None:
        return earlier
    limits = [text for text, metric in old.items() if metric not in new.values()] + list(new)
    return _FromScratch(limits) if _starts_over(earlier) else limits


def _starts_over(limits: Any) -> bool:
    return limits == [] or isinstance(limits, _FromScratch)


def _by_metric(limits: Any) -> dict[str, object] | None:
    """Give what each limit is on, which is the same for "median" and "p50". Give None if one is malformed."""
    metrics: dict[str, object] = {}
    for text in limits if isinstance(limits, list) else [limits]:
        if not isinstance(text, str):
            return None
        try:
            limit = parse_threshold(text)
        except ValueError:
            return None
        metrics[text] = limit.metric if limit.percentile is None else (limit.timing, limit.percentile)
    return metrics
