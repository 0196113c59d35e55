"""Orchestra: is this ONNX model fit to ship on this execution provider?"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestra._api import Config, RefusedError, Result, load_config, read_result, run, run_async

__all__ = ["Config", "RefusedError", "Result", "load_config", "read_result", "run", "run_async"]


def __getattr__(name: str) -> Any:
    # Imported on first use: a worker imports this package in environments that lack our dependencies.
    if name not in __all__:
        raise AttributeError(f"module 'orchestra' has no attribute {name!r}")
    from orchestra import _api

    return getattr(_api, name)


def __dir__() -> list[str]:
    return __all__
