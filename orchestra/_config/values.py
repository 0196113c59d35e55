"""The spellings that a config value may have. Each type gives its parser and its JSON Schema."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import math
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, WithJsonSchema

from orchestra._base.findings import suggest
from orchestra._base.units import format_duration, parse_duration, parse_size
from orchestra._config.problems import shown
from orchestra._config.tables import provider_name

if TYPE_CHECKING:
    from orchestra._result.soak import Allowance

MAX_SESSIONS = 64
MAX_CASES = 256
MAX_LANES = 256
MAX_SHAPES = 1024
MAX_THREADS = 1024
MAX_STAND_INS = 16
MAX_RANK = 32
MIN_RATE_PER_S = 1 / 86400
MAX_RATE_PER_S = 1e6
MAX_ENTRY_KEY_BYTES = 1024  # The runtime's own.
MAX_SIZE = 2**31 - 1
MAX_INTEGER = 2**63 - 1
MAX_DURATION_S = 366 * 86400.0

DURATION_SCHEMA = {"type": ["number", "string"], "minimum": 0, "examples": ["30s", "1h30m"]}
OPTIMIZATIONS = ("none", "basic", "extended", "layout", "all")
OPTIMIZATION_ALIASES: dict[str | int, str] = dict(zip((0, 1, 2, 3, 99), OPTIMIZATIONS, strict=True))
OPTIMIZATION_ALIASES |= {str(number): word for number, word in OPTIMIZATION_ALIASES.items()}
OPTIMIZATION_ALIASES |= {f"ort_enable_{word}": word for word in OPTIMIZATIONS[1:]}
OPTIMIZATION_ALIASES |= dict.fromkeys(("disable", "disabled", "disable_all", "ort_disable_all"), "none")


class LateSchema:
    """Annotates a type with a JSON Schema that is worked out only when it is asked for."""

    def __init__(self, build: Callable[[], dict[str, Any]]) -> None:
        self._build = build

    def __get_pydantic_json_schema__(self, _schema: object, _handler: object) -> dict[str, Any]:
        return self._build()


def adapter(kind: Any) -> TypeAdapter[Any]:
    """Give a validator of one type, which is built on first use."""
    return TypeAdapter(kind, config=ConfigDict(defer_build=True))


def word_parser(words: tuple[str, ...], aliases: dict[str | int, str] | None = None) -> Callable[[Any], str]:
    spellings: dict[Any, str] = {word: word for word in words}
    spellings.update(aliases or {})

    def parse(value: Any) -> str:
        spelling = value.strip().lower() if isinstance(value, str) else value
        if type(spelling) in (str, int) and spelling in spellings:
            return spellings[spelling]
        raise ValueError(f"{shown(value)} is not a valid choice\n{suggest(str(value), words, 'Choices')}")

    return parse


def word_schema(words: tuple[str, ...], aliases: dict[str | int, str] | None = None) -> dict[str, Any]:
    spellings = [*words, *(aliases or {})]
    any_case = "|".join(
        re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", str(word)) for word in spellings
    )
    return {"anyOf": [{"enum": spellings}, {"type": "string", "pattern": f"^({any_case})$"}]}


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def seconds(value: Any) -> float:
    parsed = parse_duration(value)
    if parsed > MAX_DURATION_S:
        raise ValueError(f"must be at most {format_duration(MAX_DURATION_S)}, not {shown(value)}")
    return parsed


def positive_seconds(value: Any) -> float:
    if parsed := seconds(value):
        return parsed
    raise ValueError("must be longer than 0")


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def entry_text(value: Any) -> str:
    """Write an entry as the runtime takes it: as text, with "1" or "0" for a switch."""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return str(value)
    raise ValueError(f"must be text, a finite number, true or false, not {shown(value)}")


def entry_keys(table: dict[str, Any]) -> dict[str, Any]:
    if any(not 0 < len(key.strip().encode(errors="replace")) <= MAX_ENTRY_KEY_BYTES for key in table):
        raise ValueError(f"has a key that is empty, or longer than {MAX_ENTRY_KEY_BYTES} bytes")
    return table


def _portable(value: Any) -> Any:
    """Refuse a value that JSON or TOML lacks, since a config travels as one and is saved as the other."""
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("nan and inf cannot be used in a config\nAn input can take them from a file.")
    if not isinstance(value, str | int | float):
        raise ValueError(f"{value} is not text, a number, true or false\nPut it in quotes if it is text.")
    return value


def _path(text: str) -> str:
    if control := re.search(r"[\x00-\x1f]", text):
        raise ValueError(
            f"a backslash in this path became the control character {json.dumps(control[0])}\n"
            "Write a Windows path with forward slashes, or in single quotes: 'C:\\models\\new.onnx'."
        )
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        raise ValueError(
            f"this path has a letter that the locale's encoding, {error.encoding}, lacks\n"
            "Use a UTF-8 locale, or set PYTHONUTF8=1."
        ) from None
    return text


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _range(value: Any) -> Any:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    if not is_pair or any(type(end) not in (int, float) for end in value):
        raise ValueError("must be two numbers, the lowest and the highest, as in [0, 255]")
    if value[0] > value[1]:
        raise ValueError(f"the low end, {value[0]}, is above the high end, {value[1]}")
    return tuple(_portable(value))


def _compile(value: Any) -> Any:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() == "embedded":
        return "embedded"
    raise ValueError(f'must be true, false or "embedded", not {shown(value)}')


def _rate(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() == "search":
        return "search"
    if type(value) not in (str, int, float):
        raise ValueError(f'must be requests a second, or "search", not {shown(value)}')
    from orchestra._judge.thresholds import parse_rate

    rate = parse_rate(value.strip()) if isinstance(value, str) else value
    if not MIN_RATE_PER_S <= rate <= MAX_RATE_PER_S:
        raise ValueError(
            f"must be above 0: from 1 a day to {MAX_RATE_PER_S:,.0f} a second, not {shown(value)}"
        )
    return float(rate)


def _threshold(text: str) -> str:
    from orchestra._judge.thresholds import parse_threshold

    return parse_threshold(text).text


def parse_allowance(text: str) -> Allowance:
    units = {
        "request": "request",
        "req": "request",
        "h": "hour",
        "hour": "hour",
        "day": "hour",
        "cycle": "cycle",
    }
    match = re.fullmatch(r"(.+?)\s*(?:/| per | an? )\s*(\w+)", text.strip())
    if not match or (unit := match[2].lower()) not in units:
        raise ValueError(
            f'{shown(text)} is not a rate of growth\nWrite "64B/request", "10MB/h" or "4KB/cycle".'
        )
    from orchestra._result.soak import Allowance

    return Allowance(bytes=parse_size(match[1]) / (24 if unit == "day" else 1), per=units[unit])


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    host = "127.0.0.1" if host.lower() in ("", "localhost") else host.strip("[]")
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback and 0 < int(port) < 2**16:
            return host, int(port)
    raise ValueError(f'{shown(text)} is not a loopback address with a port\nWrite "127.0.0.1:9464".')


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


_ARRIVALS = ("poisson", "constant")
_ONE_OR_MORE = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})
_MEMORY = ("host", "pinned", "device")
_CPU_NODES = ("auto", "allow", "forbid")
_SHARE = r"^(100|[0-9]{1,2}(\.[0-9]+)?) ?%$"

Text = Annotated[str, AfterValidator(_filled)]
PathText = Annotated[Text, AfterValidator(_path)]
Paths = Annotated[list[PathText], BeforeValidator(as_list), _ONE_OR_MORE]
ProviderName = Annotated[Text, AfterValidator(provider_name)]
ThresholdText = Annotated[str, AfterValidator(_threshold)]
Thresholds = Annotated[list[ThresholdText], BeforeValidator(as_list), _ONE_OR_MORE]
Portable = Annotated[Any, AfterValidator(_portable)]
Count = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
Size = Annotated[int, Field(ge=0, le=MAX_SIZE)]
ShapeSetting = Annotated[list[Size], Field(max_length=MAX_RANK)]
Range = Annotated[tuple[int | float, int | float], BeforeValidator(_range)]
Timeout = Annotated[float, BeforeValidator(positive_seconds), WithJsonSchema(DURATION_SCHEMA)]
Duration = Annotated[
    float | Literal["auto"],
    BeforeValidator(lambda value: "auto" if is_auto(value) else positive_seconds(value)),
    WithJsonSchema(DURATION_SCHEMA),
]
MemorySetting = Annotated[
    Literal["host", "pinned", "device"],
    BeforeValidator(word_parser(_MEMORY)),
    WithJsonSchema(word_schema(_MEMORY)),
]


def _cpu_nodes(value: Any) -> str:
    if isinstance(value, str) and re.match(_SHARE, value.strip()):
        return "".join(value.split())
    try:
        return word_parser(_CPU_NODES)(value)
    except ValueError as error:
        raise ValueError(f'{error} Or a share of the work, from "0%" to "100%".') from None


CpuNodes = Annotated[
    str,
    BeforeValidator(_cpu_nodes),
    WithJsonSchema({"anyOf": [*word_schema(_CPU_NODES)["anyOf"], {"type": "string", "pattern": _SHARE}]}),
]
Optimization = Annotated[
    Literal["none", "basic", "extended", "layout", "all"],
    BeforeValidator(word_parser(OPTIMIZATIONS, OPTIMIZATION_ALIASES)),
    WithJsonSchema(word_schema(OPTIMIZATIONS, OPTIMIZATION_ALIASES)),
]
CompileSetting = Annotated[
    bool | Literal["embedded"],
    BeforeValidator(_compile),
    WithJsonSchema({"anyOf": [{"type": "boolean"}, word_schema(("embedded",))]}),
]
Rate = Annotated[
    float | Literal["search"],
    BeforeValidator(_rate),
    WithJsonSchema({"type": ["number", "string"], "examples": [100, "3000/min", "search"]}),
]
Arrivals = Annotated[
    Literal["poisson", "constant"],
    BeforeValidator(word_parser(_ARRIVALS)),
    WithJsonSchema(word_schema(_ARRIVALS)),
]
Bytes = Annotated[
    int, Field(ge=1), BeforeValidator(parse_size), WithJsonSchema({"type": ["integer", "string"]})
]
Growth = Annotated[str, _checked_by(parse_allowance)]
Address = Annotated[str, _checked_by(parse_address)]
