"""The reference's session: the CPU provider, with no graph optimisation and with exact integer products."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort

from orchestra._graph import files
from orchestra._graph.index import inlined
from orchestra._protocol.sessions import CPU_PROVIDER
from orchestra._reference import saturation
from orchestra._runtime.sessions import create_session

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def reference_session(
    path: Any, custom_ops: str | None, weights_folder: Path | None = None, *, for_many_samples: bool = False
) -> Any:
    """`path` may be a model's bytes, whose external weights are in `weights_folder`."""
    if saturation.cpu_saturates() and (exact := _without_saturation(path)):
        if not isinstance(path, bytes):
            weights_folder = Path(path).parent
        path = exact
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Its errors are reported as reasons, and its warnings are not the user's.
    options.enable_cpu_mem_arena = for_many_samples
    if for_many_samples:  # It shares the cores with the worker, and with the threads that decode.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if weights_folder:
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(weights_folder))
    if custom_ops:
        options.register_custom_ops_library(custom_ops)
    return create_session(path, options, [(CPU_PROVIDER, {})])


def _without_saturation(source: Any) -> bytes | None:
    """Give the model rewritten, or None if it needs no change or is in ORT's own format."""
    if not isinstance(source, bytes):
        if files.is_ort_format(Path(source)):
            return None
        source = Path(source).read_bytes()
    if not saturation.may_have_products(source):
        return None
    proto = inlined(onnx.load_model_from_string(source))
    return bytes(proto.SerializeToString()) if saturation.make_weights_unsigned(proto) else None
