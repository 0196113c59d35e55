"""Reference outputs: recorded ones, or the CPU provider's with no graph optimisation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from orchestra._data.convert import to_numpy
from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference, Tolerance
from orchestra._protocol.channel import Channel
from orchestra._reference.session import reference_session
from orchestra._result.outputs import OutputCheck
from orchestra._runtime.values import error_text, run_unbound
from orchestra._verify.outputs import compare
from orchestra.plugin import Precision

_NO_KERNEL = "NOT_IMPLEMENTED"


def make_references(
    model: Model, feeds: tuple[Feed, ...], session_name: str, channel: Channel, custom_ops: str | None = None
) -> list[Reference]:
    names = {tensor.name for tensor in model.info.outputs}
    session = None
    references = []
    for feed in feeds:
        as_recorded = Reference(
            path=feed.recorded, recorded=tensors.names(feed.recorded) if feed.recorded else ()
        )
        if names.issubset(as_recorded.recorded) and not model.random_ops:
            references.append(as_recorded)
            continue
        recorded = tensors.load(feed.recorded) if feed.recorded else {}
        try:
            if model.info.contexts:
                raise ValueError("a compiled model runs only on the provider that compiled it")
            channel.phase("loading the reference", session_name)
            session = session or reference_session(model.info.path, custom_ops)
            inputs, runs = tensors.load(feed.path), []
            for _ in range(2):
                channel.phase("running the reference", session_name, "request")
                runs.append(run_unbound(session, inputs))
        except Exception as error:
            reason = f"the reference failed on the CPU provider: {error_text(error)}"
            rejected = session is not None and _NO_KERNEL not in str(error)
            references.append(replace(as_recorded, reason=reason, rejected=rejected))
            continue
        path = f"{feed.path}.reference"
        tensors.save(path, runs[0] | recorded)
        unstable = tuple(name for name in runs[0] if not _repeats(runs[0][name], runs[1][name]))
        cause = f" (it has {', '.join(model.random_ops)})" if model.random_ops else ""
        reason = f"the model is random{cause}: two runs on the same inputs disagree" if unstable else ""
        del inputs, runs  # Or they would be held while the next ones are made.
        references.append(
            Reference(path=path, recorded=as_recorded.recorded, unstable=unstable, reason=reason)
        )
    return references


def _repeats(first: tensors.Value, second: tensors.Value) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.array_equal(first, second):
        return True
    return compare(to_numpy(first), to_numpy(second), Tolerance(), "fp32", recorded=True).verdict == "pass"


def check_outputs(
    actual: Mapping[str, tensors.Value],
    reference: Reference,
    tolerances: Mapping[str, Tolerance],
    precision: Precision,
) -> dict[str, OutputCheck]:
    expected = tensors.load(reference.path) if reference.path else {}
    checks = {}
    for name, value in actual.items():
        if name not in expected or name in reference.unstable:
            reason = reference.reason or "the reference has no output of that name"
            checks[name] = OutputCheck(verdict="inconclusive", reason=reason)
        else:
            checks[name] = compare(
                to_numpy(value),
                to_numpy(expected[name]),
                tolerances.get(name, Tolerance()),
                precision,
                recorded=name in reference.recorded,
            )
    return checks
