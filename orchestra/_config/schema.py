"""The keys of a config. Paths in a loaded config are absolute, and durations are seconds."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
    model_validator,
)

from orchestra._config import values
from orchestra._config.preprocess import Classes, Preprocess
from orchestra._config.problems import Problem, ProblemsError, shown
from orchestra._config.programs import Generate, Stream, program_conflicts
from orchestra._config.runtime_keys import SESSION_OPTIONS, parse_session_options
from orchestra._config.strict import ConfigTable, conflict
from orchestra._config.tables import flatten
from orchestra._config.verification import OutputEntry, ToleranceConfig, entries_for
from orchestra._protocol.answers import Tolerance
from orchestra.plugin import Precision

if TYPE_CHECKING:
    from orchestra._result.soak import Allowance


class FromEnvironment(ConfigTable):
    env: Annotated[str, Field(min_length=1)]
    """The environment variable that holds the value."""


class RequestCount(ConfigTable):
    requests: Annotated[int, Field(ge=0, le=values.MAX_INTEGER)]


class _DimensionRange(ConfigTable):
    min: values.Size
    max: values.Size
    count: Annotated[int, Field(ge=2, le=values.MAX_SHAPES)] = 8


_SIZE = values.adapter(values.Size)
_SIZES = values.adapter(Annotated[list[values.Size], Field(min_length=1, max_length=values.MAX_SHAPES)])


def _dimension(value: Any) -> int | list[int]:
    if isinstance(value, list):
        return list(_SIZES.validate_python(value, strict=True))
    if not isinstance(value, dict):
        return int(_SIZE.validate_python(value, strict=True))
    span = _DimensionRange.model_validate(value)
    if span.min > span.max:
        raise ValueError(f"min, {span.min}, is above max, {span.max}")
    step = (span.max - span.min) / (span.count - 1)
    return sorted({span.min + round(index * step) for index in range(span.count)})


def _warmup(value: Any) -> Any:
    if isinstance(value, dict | RequestCount):
        return RequestCount.model_validate(value)
    if isinstance(value, str) and (match := re.fullmatch(r"([0-9]+)\s*requests?", value.strip().lower())):
        return RequestCount(requests=int(match[1]))
    try:
        return "auto" if values.is_auto(value) else values.seconds(value)
    except ValueError as error:
        raise ValueError(f'{error}\nIt can also be a count, such as "10 requests".') from None


def _recreate_every(value: Any) -> Any:
    every = _warmup(value)
    if every in ("auto", 0, RequestCount(requests=0)):
        raise ValueError('must be a duration above 0, or a count such as "100 requests"')
    return every


def _entry(value: Any) -> str | FromEnvironment:
    is_variable = isinstance(value, dict | FromEnvironment)
    return FromEnvironment.model_validate(value) if is_variable else values.entry_text(value)


def _verify(value: Any) -> VerifyConfig | bool:
    if not isinstance(value, bool | dict | VerifyConfig):
        raise ValueError(f"must be true, false or a table, not {shown(value)}")
    return value if isinstance(value, bool) else VerifyConfig.model_validate(value)


_ENTRY_SCHEMA = WithJsonSchema({"type": ["string", "number", "boolean", "object"]})
_Entries = Annotated[
    dict[str, Annotated[str | FromEnvironment, BeforeValidator(_entry), _ENTRY_SCHEMA]],
    BeforeValidator(flatten),
    AfterValidator(values.entry_keys),
]
_Dimension = Annotated[
    int | list[int],
    BeforeValidator(_dimension),
    values.LateSchema(
        lambda: {"anyOf": [_SIZE.json_schema(), _SIZES.json_schema(), _DimensionRange.model_json_schema()]}
    ),
]
_Warmup = Annotated[
    float | RequestCount | Literal["auto"],
    BeforeValidator(_warmup),
    values.LateSchema(lambda: {"anyOf": [values.DURATION_SCHEMA, RequestCount.model_json_schema()]}),
]
_SessionOptions = Annotated[
    dict[str, bool | int | str],
    BeforeValidator(parse_session_options),
    values.LateSchema(
        lambda: {
            "type": "object",
            "properties": {name: kind.json_schema() for name, kind in SESSION_OPTIONS.items()},
            "additionalProperties": False,
        }
    ),
]
_StandIns = Annotated[
    list[dict[str, values.Portable]], Field(max_length=values.MAX_STAND_INS), BeforeValidator(values.as_list)
]


class RunConfig(ConfigTable):
    """How long to measure, and how long to wait."""

    duration: values.Duration = "auto"
    """How long to measure, such as "30s" or "1h30m". "auto" runs until the median is stable."""
    max_duration: values.Timeout = 30.0
    """Where "auto" stops if the median is still not stable."""
    requests: values.Count | None = None
    """Requests for each session, in place of a duration."""
    warmup: _Warmup = "auto"
    """A duration, a count such as "10 requests", or "auto": a tenth of the run, at most one second."""
    load_timeout: values.Timeout = 1800.0
    """How long creating a session may take."""
    request_timeout: values.Timeout = 300.0
    """How long one request may take."""
    seed: Annotated[int, Field(ge=0, le=values.MAX_INTEGER)] = 0
    """Seeds the generated inputs and tests."""
    tests: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many tests `builtin:operators` generates."""
    only: Annotated[list[values.Text], Field(min_length=1)] | None = None
    """Globs for the operators or ids to run, of a suite of tests."""
    interference: bool = False
    """Also run each session alone, and report its slowdown in company."""
    isolation: Literal["threads", "process"] = "threads"
    """With "process", each session has a worker of its own, and never waits for another's GIL."""
    profile: bool = False
    """Profile every session that does not set `profile` itself."""
    telemetry: bool = False
    """Turns ONNX Runtime's telemetry upload on."""

    @property
    def until_stable(self) -> bool:
        return self.duration == "auto" and self.requests is None


class SoakConfig(ConfigTable):
    """Makes the run a soak, which watches for leaks, corruption and drift, and survives crashes."""

    interval: values.Duration = "auto"
    """How often to record and check. "auto" is a sixtieth of the run, from 1 to 10 seconds."""
    recreate_every: (
        Annotated[
            float | RequestCount, BeforeValidator(_recreate_every), WithJsonSchema(values.DURATION_SCHEMA)
        ]
        | None
    ) = None
    """Destroy and rebuild the sessions this often: a duration, or a count such as "100 requests"."""
    max_restarts: Annotated[int, Field(ge=0, le=1000)] = 3
    """How often to start again after a crash or hang."""
    max_growth: values.Growth | None = None
    """The growth in memory that is not a leak: "64B/request", "10MB/h" or "4KB/cycle"."""
    max_memory: values.Bytes | None = None
    """Stop the workers when they hold this much. By default, when the machine is about to run out."""
    metrics: values.Address | None = None
    """Serve Prometheus metrics here, such as "127.0.0.1:9464"."""

    @property
    def allowance(self) -> Allowance | None:
        return values.parse_allowance(self.max_growth) if self.max_growth else None


class InputConfig(ConfigTable):
    """What one input is given."""

    shape: values.ShapeSetting | None = None
    """The input's shape."""
    shapes: Annotated[list[values.ShapeSetting], Field(min_length=1, max_length=values.MAX_SHAPES)] | None = (
        None
    )
    """Shapes to rotate through. Those of several inputs go in step."""
    value: values.Portable | None = None
    """A value to fill the input with, or the whole input as nested lists."""
    range: values.Range | None = None
    """The lowest and highest generated value."""
    file: values.PathText | None = None
    """A file that holds the input. A raw one may need `shape`."""

    @classmethod
    def conflicts(cls, data: dict[str, Any]) -> Iterator[Problem]:
        with_file = [("file", key) for key in cls.model_fields if key not in ("file", "shape")]
        for key, other in [("shapes", "shape"), ("range", "value"), *with_file]:
            if key in data and other in data:
                yield conflict((key,), other)


class VerifyConfig(ToleranceConfig):
    """How outputs are checked."""

    against: values.Text | None = None
    """The original model, which runs on the reference. Or a session, whose outputs are the reference."""
    metric: values.PathText | None = None
    """Your own measure of accuracy, as "file.py:function"."""
    max_duration: values.Timeout | None = None
    """How long to spend on accuracy. By default five minutes on a simulator, and otherwise all it takes."""
    inputs: dict[str, InputConfig] = {}
    """Inputs for the check."""
    samples: Annotated[int, Field(ge=1)] | None = None
    """How many sets of inputs are generated for each shape, or made from samples. By default, up to 4."""
    precision: Precision | None = None
    """A precision that the provider computes in, if it is lower than its plugin says."""
    layer_check: bool | None = None
    """Whether each layer is checked. By default, a quantised model's are, and others' if in doubt."""
    outputs: dict[str, OutputEntry] = {}
    """Limits for the outputs that a name or a glob selects. False leaves them out."""

    def leaves_out(self, output: str) -> bool:
        return entries_for(self.outputs, output)[-1:] == [False]

    def scores_classes(self, output: str) -> bool:
        """Tell whether `top1` or `kl` is set for this output in particular."""
        return any((table.top1, table.kl) != (None, None) for table in self._tables(output))

    def _tables(self, output: str) -> list[ToleranceConfig]:
        return [entry for entry in entries_for(self.outputs, output) if not isinstance(entry, bool)]

    def tolerance(self, output: str) -> Tolerance:
        tables = (self, *self._tables(output))
        given = {key: value for table in tables for key, value in table if value is not None}
        return Tolerance(**{key: given.get(key) for key in ToleranceConfig.model_fields})


@functools.cache
def _default_checks() -> VerifyConfig:
    return VerifyConfig.model_construct()


class SessionConfig(ConfigTable):
    """One model on one provider, with its inputs and load."""

    model: values.PathText
    """A .onnx or .ort path, an exporter's folder, builtin:NAME, or hf:OWNER/REPO[@REVISION]/PATH."""
    provider: values.ProviderName = "cpu"
    """A plugin's name, or ONNX Runtime's name for its provider."""
    device: values.Text | None = None
    """One of the provider's devices."""
    if_missing: _StandIns = []
    """Overrides tried in order when the provider or device is absent."""
    cpu_nodes: values.CpuNodes = "auto"
    """How much may fall back to the CPU. "auto" fails a provider that does less than half of the work."""
    options: dict[str, values.Portable] = {}
    """Provider options, checked by the plugin."""
    raw_options: _Entries = {}
    """Provider options passed on unchecked."""
    session_config: _Entries = {}
    """ONNX Runtime's session config entries."""
    run_config: _Entries = {}
    """ONNX Runtime's run config entries."""
    session_options: _SessionOptions = {}
    """Attributes of ONNX Runtime's SessionOptions."""
    threads: Annotated[int, Field(ge=1, le=values.MAX_THREADS)] | None = None
    """Threads for one inference."""
    optimization: values.Optimization | None = None
    """The graph optimisation level."""
    dims: dict[str, _Dimension] = {}
    """A number fixes a free dimension. A list, or { min, max, count }, rotates through sizes."""
    inputs: dict[str, InputConfig] = {}
    """What single inputs are given, by name."""
    data: values.Paths = []
    """Real inputs: pictures, sound, text, tables, arrays, or test_data_set_* folders."""
    preprocess: Preprocess | None = None
    """A table, "file.py:function", or an exporter's folder. By default, the files beside the model."""
    classes: Classes | None = None
    """The model's classes: a list of names, or a file of them. By default id2label in config.json."""
    exclude: list[values.Text] = []
    """The names of samples to leave out, such as those that calibrated the model: "cat/3.jpg"."""
    generate: Generate = False
    """True, or a table, makes each request a generation by a language model."""
    stream: Stream = False
    """True, or a table, makes each request a stream of steps with the state fed back."""
    memory: values.MemorySetting = "host"
    """Where inputs and outputs live."""
    concurrency: Annotated[int, Field(ge=1, le=values.MAX_LANES)] = 1
    """How many lanes send requests at once."""
    rate: values.Rate | None = None
    """Open loop: requests a second, or "search" for the highest rate that meets `require`."""
    arrivals: values.Arrivals | None = None
    """With `rate`: "poisson", the default, or "constant"."""
    max_wait: values.Timeout | None = None
    """With `rate`: drop an arrival that has waited this long. By default 2 s, or 20 requests if longer."""
    verify: Annotated[VerifyConfig | bool, BeforeValidator(_verify)] | None = None
    """False skips the check of outputs. True, or a table that tunes it, insists on a decided check."""
    require: values.Thresholds = []
    """Thresholds such as "p99 < 100ms"."""
    compile: values.CompileSetting = False
    """Compile to an EPContext model first. "embedded" keeps the compiled code inside it."""
    profile: bool | None = None
    """Take a separate pass with the runtime's profiler."""
    python: values.PathText | None = None
    """The interpreter, or virtual environment, whose ONNX Runtime is measured."""
    library: values.PathText | None = None
    """A plugin provider's shared library."""
    custom_ops: values.PathText | None = None
    """A shared library of custom operators that the model needs."""

    @property
    def checks(self) -> VerifyConfig:
        return self.verify if isinstance(self.verify, VerifyConfig) else _default_checks()

    @classmethod
    def conflicts(cls, data: dict[str, Any]) -> Iterator[Problem]:
        yield from program_conflicts(data)
        attributes = data.get("session_options")
        for key, name in (("threads", "intra_op_num_threads"), ("optimization", "graph_optimization_level")):
            if key in data and isinstance(attributes, dict) and name in attributes:
                yield conflict(("session_options", name), key)

    @model_validator(mode="after")
    def _limit_shapes(self) -> SessionConfig:
        crossed = math.prod(len(sizes) for sizes in self.dims.values() if isinstance(sizes, list))
        in_step = max((len(each.shapes) for each in self.inputs.values() if each.shapes), default=1)
        if crossed * in_step > values.MAX_SHAPES:
            message = f"these lists cross to more than the limit of {values.MAX_SHAPES} shapes a session"
            raise ProblemsError([Problem(("dims",), message, "Use fewer sizes.", "limit")])
        return self
