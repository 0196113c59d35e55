"""The files that a session's settings make the runtime write, over whatever is there."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from orchestra._config.schema import SessionConfig
from orchestra._store.destinations import FileKind, Receipts

_OPTIMISED = "optimized_model_filepath"
_WEIGHTS = "session.optimized_model_external_initializers_file_name"
_CONTEXT = "ep.context_file_path"
_CONTEXT_WEIGHTS = "ep.context_model_external_initializers_file_name"
_MEMORY_STATISTICS = "session.collect_node_memory_stats_to_file"


def reserve_runtime_files(receipts: Receipts, config: SessionConfig, entries: Mapping[str, str]) -> None:
    """`entries` is the session's `session_config`, with its environment variables read."""

    def reserve_beside(model: Path, entry: str, what: str) -> None:
        if name := entries.get(entry):
            receipts.reserve(
                model.parent / name, FileKind(f"{what} of {model.name}"), f"session_config.{entry}"
            )

    if saved := str(config.session_options.get(_OPTIMISED, "")):
        receipts.reserve(Path(saved), FileKind("optimised model"), f"session_options.{_OPTIMISED}")
        reserve_beside(Path(saved), _WEIGHTS, "file of the weights")
    if entries.get("ep.context_enable") == "1":
        context = Path(entries.get(_CONTEXT) or config.model)
        if entries.get(_CONTEXT):
            receipts.reserve(context.absolute(), FileKind("compiled model"), f"session_config.{_CONTEXT}")
        reserve_beside(context.absolute(), _CONTEXT_WEIGHTS, "file of the weights")
    reserve_beside(Path(config.model), _MEMORY_STATISTICS, "memory profile")
