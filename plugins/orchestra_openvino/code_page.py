"""On Windows, the built-in flavour cannot open a path that has letters outside the system's code page."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator

from orchestra.plugin import Finding, Host, ModelInfo


def facts() -> dict[str, str]:
    if sys.platform == "win32":
        return {"code_page": f"cp{ctypes.windll.kernel32.GetACP()}"}
    return {}


def check(model: ModelInfo, host: Host) -> Iterator[Finding]:
    """Only warn, since a later release may open it."""
    if not (code_page := host.facts.get("code_page")):
        return
    try:
        model.path.encode(code_page)
    except UnicodeEncodeError as error:
        letters = model.path[error.start : error.end]
        yield Finding(
            code="code_page",
            severity="warning",
            key="model",
            message=f'this build may fail to open the model: the code page, {code_page}, lacks "{letters}"',
            hint="Move it to a path without them. ORCHESTRA_CACHE_DIR moves built-in and compiled models,\n"
            "HF_HOME downloaded ones, and TMP the working files.",
        )
