"""Writing an EPContext model, by the provider's own route."""

from __future__ import annotations

import contextlib
import gc
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import onnxruntime as ort

from orchestra._protocol import tensors
from orchestra._protocol.channel import Channel
from orchestra._protocol.sessions import COMPILER_ENTRIES, SessionJob, context_entries
from orchestra._providers.provider import load_provider
from orchestra._runtime import sessions
from orchestra._runtime.values import run_unbound
from orchestra._worker.session.live import failing_as

_LEVEL = "graph_optimization_level"


def compile_model(job: SessionJob, path: str, embed: bool, channel: Channel) -> float:
    """Give the seconds that it took."""
    plan, route = job.plan, job.plan.translation.compile
    assert route is not None
    channel.phase("compiling", job.name)
    what = f"nothing was compiled, since {plan.translation.chain[0].name} failed"
    with contextlib.ExitStack() as stack:
        late = load_provider(job.plugin).open_session(stack, plan).options
        stack.callback(gc.collect)
        started = time.perf_counter()
        with failing_as("nothing_compiled", what), _logging_errors():
            if route.method == "model_compiler":
                options, _ = sessions.build_options(_without_compiler_entries(job), late)
                # A session folds constants before a provider sees the graph, and that settles inner shapes.
                # `ModelCompiler` by itself does not.
                level = {_LEVEL: ort.GraphOptimizationLevel.ORT_ENABLE_BASIC}
                if _LEVEL in job.session_options:
                    level = {_LEVEL: getattr(options, _LEVEL)}
                flags = ort.OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED
                ort.ModelCompiler(options, plan.model.path, embed, flags=flags, **level).compile_to_file(path)
            else:
                session = sessions.create_session(plan.model.path, *sessions.build_options(job, late))
                if route.needs_request:
                    for feed in job.feeds.timed:
                        run_unbound(session, tensors.load(feed.path))
                del session
        return time.perf_counter() - started


@contextlib.contextmanager
def _logging_errors() -> Iterator[None]:
    """A finding cuts a long error short, and some compilers give the cause last."""
    try:
        yield
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        raise


def _without_compiler_entries(job: SessionJob) -> SessionJob:
    """`ModelCompiler` sets these itself, and warns of each one that it finds. It takes no `providers`."""
    translation = job.plan.translation
    own = COMPILER_ENTRIES | context_entries("", embed=False)
    translation = replace(
        translation,
        chain=tuple(replace(entry, route="session_options") for entry in translation.chain),
        session_config={key: text for key, text in translation.session_config.items() if key not in own},
    )
    return replace(job, plan=replace(job.plan, translation=translation))
