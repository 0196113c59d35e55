"""The reference's session: the CPU provider, with no graph optimisation."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnxruntime as ort

from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._runtime.sessions import create_session

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def reference_session(path: Any, custom_ops: str | None, weights_folder: Path | None = None) -> Any:
    """`path` may be a model's bytes, whose external weights are in `weights_folder`."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Its errors are reported as reasons, and its warnings are not the user's.
    options.enable_cpu_mem_arena = False
    if weights_folder:
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(weights_folder))
    if custom_ops:
        options.register_custom_ops_library(custom_ops)
    return create_session(path, options, [(CPU_PROVIDER, {})])
