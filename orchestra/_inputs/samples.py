"""How many different sets of inputs are generated for each shape."""

from __future__ import annotations

from typing import cast

from orchestra._base.findings import refusal
from orchestra._base.machine import memory_limit_bytes
from orchestra._base.units import format_size
from orchestra._config.schema import SessionConfig
from orchestra._inputs.plan import Generated, InputPlan
from orchestra._protocol.tensors import size_bytes
from orchestra._providers.shapes import resolve
from orchestra.plugin import Finding, ModelInfo

_USUAL = 4
_USUAL_SETS = 64
_USUAL_BYTES = 256 << 20
_MOST_SETS = 10_000
_KEY = "verify.samples"


def count_samples(model: ModelInfo, plan: InputPlan, config: SessionConfig) -> int:
    """Give `verify.samples`, or by default four, and fewer where they would be many or large."""
    asked = config.checks.samples
    if asked == 1 or not _is_random(plan):
        return 1
    each_bytes = max(1, _buffer_bytes(model, plan) * config.concurrency)
    room_bytes, shapes = memory_limit_bytes() // 2, len(plan.feeds)
    if asked is None:
        modest = min(_USUAL, _USUAL_SETS // shapes, _USUAL_BYTES // each_bytes)
        # Two are the fewest that can show a stale answer. They may take only half of the room.
        return max(1, min(max(2, modest), _MOST_SETS // shapes, room_bytes // 2 // each_bytes))
    if asked * shapes > _MOST_SETS:
        message = f"this makes {asked * shapes:,} sets of inputs, and the limit is {_MOST_SETS:,}"
        raise refusal("too_many_feeds", message, key=_KEY, hint="Use fewer samples or shapes.")
    if asked * each_bytes > room_bytes:
        message = (
            f"buffers for {asked:,} samples take {format_size(asked * each_bytes)}, "
            f"over half of this machine's {format_size(memory_limit_bytes())}"
        )
        raise refusal("too_large", message, key=_KEY, hint="Use fewer samples, shapes or lanes.")
    return asked


def unused_samples(config: SessionConfig, *plans: InputPlan) -> list[Finding]:
    if config.checks.samples in (None, 1) or any(map(_is_random, plans)):
        return []
    if any(each.code == "data_used" for plan in plans for each in plan.assumptions):  # It picks from these.
        return []
    message = "has no effect, since no input is drawn at random"
    hint = "To rotate through inputs of your own, give several sets as `data`."
    return [Finding(code="samples_unused", severity="warning", key=_KEY, message=message, hint=hint)]


def _is_random(plan: InputPlan) -> bool:
    return any(
        isinstance(source, Generated) and source.fill.value is None and not source.fill.counts_up
        for feed in plan.feeds
        for source in feed.sources.values()
    )


def _buffer_bytes(model: ModelInfo, plan: InputPlan) -> int:
    declared = [*model.inputs, *model.outputs]
    tensors = (tensor for feed in plan.feeds for tensor in resolve(declared, feed.shapes))
    return sum(size_bytes(t.dtype, cast(tuple[int, ...], t.shape)) for t in tensors if t.static)
