"""Trying guessed inputs on the reference, and searching for sizes that it takes."""

from __future__ import annotations

import itertools
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime as ort

from orchestra._base.findings import RefusedError, refusal
from orchestra._config.schema import SessionConfig
from orchestra._graph.index import is_integer
from orchestra._graph.model import Model
from orchestra._inputs.axes.terms import Dimension, title
from orchestra._inputs.guesses import Implied
from orchestra._inputs.plan import InputPlan, Planner
from orchestra._inputs.shapes import show
from orchestra._inputs.values import make_feed
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._protocol.channel import Channel
from orchestra._reference.session import reference_session
from orchestra._runtime.values import error_text, run_unbound

_SEARCH_S = 20.0
_MOST_TRIES = 500
_MOST_ELEMENTS = 1 << 24
_MOST_TOKENS = 2048
"""Attention's memory grows with the square of a length, so no longer one is tried."""
_COMMON_SIZES = (256, 512, 48, 32, 64, 1, 224, 128, 320, 640, 1024, 80, 96, 16, 384, 16000, 3, 2, 4, 8, 28)
_MOST_KEYS_NAMED = 4

Change = dict[Dimension, int]


class _Reference:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._deadline = time.monotonic() + _SEARCH_S

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def objection(self, feed: Mapping[str, tensors.Value]) -> str | None:
        """Give the error for these inputs: empty if there is none, and None if time ran out."""
        options = ort.RunOptions()
        options.log_severity_level = 4
        timer = threading.Timer(self.left_s, setattr, (options, "terminate", True))
        timer.start()
        try:
            run_unbound(self._session, feed, options)
        except Exception as error:  # The runtime's exceptions share no narrower base.
            return None if options.terminate else error_text(error)
        finally:
            timer.cancel()
        return ""


def _open(model: Model, config: SessionConfig, name: str, channel: Channel) -> _Reference | None:
    if model.info.contexts:
        return None
    channel.phase("loading the reference, to try the guessed inputs", name)
    try:
        session = reference_session(model.info.path, config.custom_ops)
    except Exception:  # It says nothing of the guess, and is reported when the outputs are checked.
        return None
    channel.phase("trying the guessed inputs", name, "request")
    return _Reference(session)


def try_sent(
    model: Model, config: SessionConfig, plan: InputPlan, sent: Sequence[Feed], name: str, channel: Channel
) -> None:
    """After a request has failed, refuse if the reference rejects values that were guessed for it."""
    if not (plan.guessed_values and (reference := _open(model, config, name, channel))):
        return
    for feed in sent:
        values = tensors.load(feed.path)
        if (error := reference.objection(values)) != "":
            if error and _values_matter(reference, plan, config, values, error):
                raise _no_guess_fits(replace(plan, guessed_sizes={}), error, 0)
            return


def try_inputs(
    model: Model, config: SessionConfig, plan: InputPlan, implied: Implied, name: str, channel: Channel
) -> dict[str, int]:
    """Give the sizes to use in place of the first guess, by title. Refuse if no guess fits."""
    if not (reference := _open(model, config, name, channel)):
        return {}
    first = make_feed(model, plan, 0, 0)
    if not (error := reference.objection(first)):
        return {}
    planner, tries = Planner(model, config, implied), 0
    bases, objections = deque([(Change(), error)]), {_gist(error)}
    while bases and tries < _MOST_TRIES and reference.left_s > 0:
        base, said = bases.popleft()
        for change in _changes(plan.guessed_sizes, base, said):
            sizes = {title(dimension): size for dimension, size in change.items()}
            if (candidate := _planned(planner, sizes)) is None:
                continue
            tries += 1
            if (objection := reference.objection(make_feed(model, candidate, 0, 0))) == "":
                return sizes
            if objection is None or tries >= _MOST_TRIES or reference.left_s <= 0:
                break
            if _gist(objection) not in objections:  # It may have got further, with another size still wrong.
                objections.add(_gist(objection))
                bases.append((change, objection))
    only_a_batch = set(plan.guessed_sizes.values()) == {1} and len(objections) == 1
    if only_a_batch and not _values_matter(reference, plan, config, first, error):
        return {}
    raise _no_guess_fits(plan, error, tries)


def _values_matter(
    reference: _Reference,
    plan: InputPlan,
    config: SessionConfig,
    feed: Mapping[str, tensors.Value],
    error: str,
) -> bool:
    """Say whether guessed values may be the cause.

    Any text may be, and so may integers when the user gave nothing. Other values must make a difference.
    """
    given = config.data or config.inputs or config.dims
    if any(t.dtype == "string" or (is_integer(t.dtype) and not given) for t in plan.guessed_values):
        return True
    arrays = {t.name: value for t in plan.guessed_values if isinstance(value := feed[t.name], np.ndarray)}
    ones = {name: np.ones_like(array) for name, array in arrays.items()}
    return bool(ones) and reference.objection({**feed, **ones}) != error


def _planned(planner: Planner, sizes: Mapping[str, int]) -> InputPlan | None:
    try:
        plan = planner.plan(sizes, only_first=True)
    except RefusedError:
        return None
    too_long = any(is_integer(t.dtype) for t in plan.guessed_values) and max(sizes.values()) > _MOST_TOKENS
    return None if too_long or plan.feeds[0].elements > _MOST_ELEMENTS else plan


def _changes(guessed: Mapping[Dimension, int], base: Change, error: str) -> Iterator[Change]:
    """Change the sizes that were alike together, as an image's sides are, and then each alone."""
    alike: dict[int, list[Dimension]] = defaultdict(list)
    for dimension, size in guessed.items():
        if dimension not in base:
            alike[size].append(dimension)
    # A guess of 1 is a batch, which is seldom what is wrong.
    for sizes in ([size for size in alike if size != 1], [size for size in alike if size == 1]):
        groups = [alike[size] for size in sizes if len(alike[size]) > 1]
        groups += [[dimension] for size in sizes for dimension in alike[size]]
        mentioned = [int(number) for number in re.findall(r"(?<![\w.\-/])[1-9]\d{0,5}(?![\w./])", error)]
        candidates = dict.fromkeys([*(size for size in mentioned if size > 3), *_COMMON_SIZES])
        for size, group in itertools.product(candidates, groups):
            if size != guessed[group[0]]:
                yield base | dict.fromkeys(group, size)


def _gist(error: str) -> str:
    """Give an error without its sizes. The numbers within a node's name stay."""
    return re.sub(r"(?<![\w./])-?\d+(?![\w/])", "", error)


def _no_guess_fits(plan: InputPlan, error: str, tries: int) -> RefusedError:
    settings: dict[str, str] = {}
    for dimension, size in sorted(plan.guessed_sizes.items(), key=lambda item: item[1] == 1):
        if isinstance(dimension, str):
            settings[f"dims.{dimension}"] = str(size)
        else:
            settings[f"inputs.{dimension[0]}.shape"] = show(plan.feeds[0].shapes.get(dimension[0], ()))
    guesses = [f"{key} (guessed {value})" for key, value in settings.items()][:_MOST_KEYS_NAMED]
    suspects = sorted(plan.guessed_values, key=lambda t: not (t.dtype == "string" or is_integer(t.dtype)))
    values = [f"inputs.{tensor.name}.value" for tensor in suspects][:_MOST_KEYS_NAMED]
    others = f", and {tries:,} other sizes" if tries else ""
    message = f"the reference rejects the inputs that Orchestra guessed{others}: {error}"
    hint = f"Set {' or '.join([*guesses, *values])}, or give real inputs as data."
    hint += " Any sizes and values that the config gives were kept, and may also be the cause."
    return refusal("guess_rejected", message, key=next(iter([*settings, *values])), hint=hint)
