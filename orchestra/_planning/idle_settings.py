"""Valid settings that this model or provider would pass over, or fail on without naming them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from orchestra._config.schema import SessionConfig
from orchestra._config.tables import WRITTEN_FILES
from orchestra._graph.model import Model
from orchestra._inputs.plan import InputPlan
from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra.plugin import Finding, Translation

# The runtime hands the entries under "ep.NAME." to the provider of that name.
_PROVIDER_SUFFIX = "executionprovider"


def check_written_files(model: Model, config: SessionConfig) -> Iterator[Finding]:
    for name in filter(config.session_options.__contains__, WRITTEN_FILES):
        path, key = Path(str(config.session_options[name])), f"session_options.{name}"
        if not os.path.isdir(path.parent):  # noqa: PTH112 - never raises
            yield Finding(code="folder_missing", key=key, message=f"there is no folder {path.parent}")
        elif os.path.realpath(path) in map(os.path.realpath, model.files):
            message = "this would overwrite the model"
            yield Finding(code="conflict", key=key, message=message, hint="Name another file.")


def check_provider(config: SessionConfig, translation: Translation) -> Iterator[Finding]:
    first = translation.chain[0].name
    if config.session_options.get("intra_op_num_threads") and first != CPU_PROVIDER:
        message = f"this limits the runtime's own threads, but not any that {first} starts"
        yield _unused(
            "session_options.intra_op_num_threads", message, "Its plugin is told only of `threads`."
        )
    names = {entry.name.lower().partition(".")[0] for entry in translation.chain}
    for key in config.session_config:
        owner = key.removeprefix("ep.").partition(".")[0]
        if key.startswith("ep.") and owner.endswith(_PROVIDER_SUFFIX) and owner not in names:
            hint = f'Those for this one start with "ep.{first.lower()}."' if first != CPU_PROVIDER else ""
            yield _unused(
                f"session_config.{key}", f"this entry is not for {first}, so nothing reads it", hint
            )


def check_recorded(config: SessionConfig, inputs: InputPlan) -> Iterator[Finding]:
    if not any(feed.outputs for feed in inputs.feeds):
        return
    for key in ("against", "inputs"):
        if getattr(config.checks, key):
            message = f"the recorded outputs are not used, since verify.{key} takes their place"
            yield _unused("data", message, f"Remove verify.{key} to check against them.")


def _unused(key: str, message: str, hint: str) -> Finding:
    return Finding(code="not_used", severity="warning", key=key, message=message, hint=hint)
