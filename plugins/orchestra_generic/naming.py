"""The name to register a library under.

Some providers take that name as their own, write it into the models that they compile, and then load only
those that bear their usual one. A library cannot be asked for its name, but the wheel that holds it gives it.
"""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

# For libraries that are known to need their own name, when they come without a wheel.
_BY_FILE = {
    "onnxruntime_providers_qnn": "QNNExecutionProvider",
    "onnxruntime_providers_nv_tensorrt_rtx": "NvTensorRTRTXExecutionProvider",
}


def file_stem(path: str) -> str:
    return re.sub(r"\W", "_", Path(path).name.partition(".")[0])


def own_name(path: str) -> str | None:
    """Read the package beside the library as text, since importing it might import the runtime too early."""
    with contextlib.suppress(OSError):
        source = Path(path).with_name("__init__.py").read_text(encoding="utf-8", errors="replace")
        names = set(re.findall(r"""["'](\w+ExecutionProvider)["']""", source)) - {"CPUExecutionProvider"}
        if len(names) == 1:
            return str(names.pop())
    return _BY_FILE.get(file_stem(path).removeprefix("lib"))
