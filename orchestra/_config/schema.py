"""The keys of a config. Paths in a loaded config are absolute, and durations are seconds."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FromEnvironment(Table):
    env: str


class RequestCount(Table):
    requests: int


class RunConfig(Table):
    duration: float | Literal["auto"] = "auto"
    requests: int | None = None
    warmup: float | RequestCount | Literal["auto"] = "auto"
    load_timeout: float = 1800.0
    request_timeout: float = 300.0
    seed: int = 0
    telemetry: bool = False


class InputConfig(Table):
    shape: list[int] | None = None
    shapes: list[list[int]] | None = None
    value: Any = None
    range: tuple[int | float, int | float] | None = None
    file: str | None = None


class ToleranceConfig(Table):
    rtol: float | None = None
    atol: float | None = None
    cosine: float | None = None


class VerifyConfig(ToleranceConfig):
    against: str | None = None
    inputs: dict[str, InputConfig] = {}
    outputs: dict[str, ToleranceConfig] = {}


class SessionConfig(Table):
    model: str
    provider: str = "cpu"
    device: str | None = None
    if_missing: list[dict[str, Any]] = []
    cpu_nodes: Literal["allow", "forbid"] = "allow"
    options: dict[str, Any] = {}
    raw_options: dict[str, str | FromEnvironment] = {}
    session_config: dict[str, str | FromEnvironment] = {}
    run_config: dict[str, str] = {}
    session_options: dict[str, bool | int | str] = {}
    threads: int | None = None
    optimization: Literal["none", "basic", "extended", "layout", "all"] | None = None
    dims: dict[str, int | list[int]] = {}
    inputs: dict[str, InputConfig] = {}
    data: list[str] = []
    memory: Literal["host", "pinned", "device"] = "host"
    concurrency: int = 1
    verify: VerifyConfig | bool = True
    require: list[str] = []
    compile: bool | Literal["embedded"] = False
    python: str | None = None
    library: str | None = None
