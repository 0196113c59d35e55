"""Writing a session's inputs to files, for the worker."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestra._base.findings import RefusedError, under
from orchestra._config.schema import InputConfig, SessionConfig
from orchestra._graph.model import Model
from orchestra._inputs.plan import InputPlan, plan_inputs
from orchestra._inputs.samples import count_samples
from orchestra._inputs.values import expected_outputs, make_feed
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Feeds, first_samples
from orchestra.plugin import Translation

_SEEDS = 1 << 64  # More than a config can name, so no sample repeats another seed's.


@dataclass(frozen=True)
class SessionInputs:
    """What a session is fed, as planned. No value has been made yet."""

    timed: InputPlan
    check_only: InputPlan | None = None
    """The inputs that `verify.inputs` makes, which are checked in place of the timed ones."""
    replays_buffers: bool = False
    """Whether the provider takes one set of buffers, which later samples refill."""

    @property
    def checked(self) -> InputPlan:
        return self.check_only or self.timed


def write_feeds(
    model: Model, config: SessionConfig, inputs: SessionInputs, seed: int, folder: Path, prefix: str = ""
) -> Feeds:
    def write(plan: InputPlan, stem: str) -> tuple[Feed, ...]:
        feeds: list[Feed] = []
        samples = range(count_samples(model.info, plan, config))
        for sample, (index, feed) in itertools.product(samples, enumerate(plan.feeds)):
            path = folder / f"{prefix}{stem}-{len(feeds)}"
            tensors.save(path, make_feed(model, plan, index, seed + sample * _SEEDS))
            recorded = None
            if expected := expected_outputs(model, plan, index):
                recorded = f"{path}.recorded"
                tensors.save(recorded, expected)
            feeds.append(Feed(label=feed.label, path=str(path), recorded=recorded, sample=sample))
        return tuple(feeds)

    folder.mkdir(parents=True, exist_ok=True)
    timed = write(inputs.timed, "timed")
    if inputs.replays_buffers:
        return Feeds(timed=first_samples(timed), refills=tuple(feed for feed in timed if feed.sample))
    if inputs.check_only is None:
        return Feeds(timed=timed)
    with _under_verify():
        return Feeds(timed=timed, check_only=write(inputs.check_only, "checked"))


def plan_check_only(model: Model, config: SessionConfig, translation: Translation) -> InputPlan | None:
    """The inputs that `verify.inputs` makes, or None when the timed ones are checked."""
    if not config.checks.inputs:
        return None
    inputs = {
        name: _keeping_shape(own, config.inputs.get(name)) for name, own in config.checks.inputs.items()
    }
    overlaid = config.model_copy(update={"inputs": config.inputs | inputs})
    with _under_verify():
        return plan_inputs(model, overlaid, translation.input_shapes)


@contextmanager
def _under_verify() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise RefusedError(*under("verify", error.findings)) from None


def _keeping_shape(own: InputConfig, timed: InputConfig | None) -> InputConfig:
    if timed is None or own.shape is not None or own.shapes or own.file or isinstance(own.value, list):
        return own
    return own.model_copy(update={"shape": timed.shape, "shapes": timed.shapes})
