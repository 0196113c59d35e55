"""Reference outputs: recorded ones, or the CPU provider's with no graph optimisation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference, Tolerance, VerifySettings
from orchestra._protocol.channel import Channel
from orchestra._protocol.tensors import Value
from orchestra._reference.session import reference_session
from orchestra._reference.spread import draws_of, measure_spreads, spreads
from orchestra._runtime.values import error_text, run_unbound
from orchestra._verify.expected import Expected
from orchestra._verify.verifier import Verifier, failures
from orchestra.plugin import Precision

_NO_KERNEL = "NOT_IMPLEMENTED"


def make_references(
    model: Model, feeds: tuple[Feed, ...], session_name: str, channel: Channel, custom_ops: str | None = None
) -> list[Reference]:
    names = {tensor.name for tensor in model.info.outputs}
    session = None

    def run(inputs: Mapping[str, Value]) -> dict[str, Value]:
        channel.phase("running the reference", session_name, "request")
        return run_unbound(session, inputs)

    references = []
    steady = False  # Once the model has repeated one answer, and has no random operator.
    for feed in feeds:
        recorded = tensors.names(feed.recorded) if feed.recorded else ()
        as_recorded = Reference(path=feed.recorded, recorded=recorded)
        if names.issubset(recorded) and not model.random_ops:
            references.append(as_recorded)
            continue
        try:
            if model.info.contexts:
                raise ValueError("a compiled model runs only on the provider that compiled it")
            channel.phase("loading the reference", session_name)
            session = session or reference_session(model.info.path, custom_ops)
            computed = _computed(model, feed, run, repeat=not steady)
            steady = not (model.random_ops or computed.unstable)
            references.append(replace(computed, recorded=recorded))
        except OSError:
            raise
        except Exception as error:  # The runtime's exceptions share no narrower base.
            reason = f"the reference failed on the CPU provider: {error_text(error)}"
            rejected = session is not None and _NO_KERNEL not in str(error)
            references.append(replace(as_recorded, reason=reason, rejected=rejected))
    return references


def _computed(
    model: Model, feed: Feed, run: Callable[[Mapping[str, Value]], dict[str, Value]], *, repeat: bool
) -> Reference:
    inputs, path = tensors.load(feed.path), f"{feed.path}.reference"
    first, unstable = run(inputs), set[str]()
    tensors.save(path, first | (tensors.load(feed.recorded) if feed.recorded else {}))
    if not repeat:
        return Reference(path=path)

    def run_again() -> dict[str, Value]:
        again = run(inputs)
        unstable.update(differing(again, {name: first[name] for name in first.keys() - unstable}))
        return again

    second = run_again()
    # Two draws of a few bits often agree by chance, so a model with random operators is always drawn more.
    found = measure_spreads(run_again, first, second) if unstable or model.random_ops else {}
    if not unstable:
        return Reference(path=path)
    cause = f" (it has {', '.join(model.random_ops)})" if model.random_ops else ""
    return Reference(
        path=path,
        unstable=tuple(name for name in first if name in unstable),
        spreads={name: spread for name, spread in found.items() if name in unstable},
        reason=f"the model is random{cause}: two runs on the same inputs disagree",
    )


def differing(actual: Mapping[str, Value], recording: Mapping[str, Value]) -> list[str]:
    """Give the outputs that are not within the limits for recorded ones."""
    names = [name for name in actual if name in recording and not _equal(actual[name], recording[name])]
    settings = VerifySettings(tolerances=dict.fromkeys(names, Tolerance()))
    expected = Expected(Reference(recorded=tuple(names)), recording)
    return list(failures(Verifier(settings, expected).verify(actual))) if names else []


def _equal(first: Value, second: Value) -> bool:
    return isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.array_equal(first, second)


def from_two_runs(first: str, second: str, session: str, precision: Precision) -> Reference:
    """Make a reference of the files of two answers that another session gave to the same inputs."""
    settings = VerifySettings(
        precision=precision, tolerances=dict.fromkeys(tensors.names(first), Tolerance())
    )
    unstable = tuple(failures(Verifier(settings, Expected(Reference(path=first))).verify(second)))
    if not unstable:
        return Reference(path=first)
    return Reference(
        path=first,
        unstable=unstable,
        spreads=spreads([draws_of(first), draws_of(second)]),
        reason=f"session {session} is random: two runs on the same inputs disagree",
    )
