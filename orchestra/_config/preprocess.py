"""The keys that say how pictures, sound and text become tensors: `preprocess` and `classes`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from orchestra._config import values
from orchestra._config.problems import Problem, shown
from orchestra._config.strict import ConfigTable, conflict

_Side = Annotated[int, Field(ge=1, le=16_384)]
_Sides = Annotated[list[_Side], Field(min_length=2, max_length=2)]
_SIDE, _SIDES = values.adapter(_Side), values.adapter(_Sides)


KEYS = {
    "pictures": (
        *("resize", "crop", "letterbox", "interpolation"),
        *("scale", "mean", "deviation", "channels", "label_column"),
    ),
    "sound": ("sample_rate", "standardize", "label_column"),
    "text": ("tokenizer", "tokens", "text_column", "label_column"),
}
"""The keys of the table that apply to each kind of data."""


def _size(value: Any) -> Any:
    return (_SIDES if isinstance(value, list) else _SIDE).validate_python(value, strict=True)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _scale(value: Any) -> Any:
    """TOML has no division, and 0.00392156862745098 is hard to type."""
    if not isinstance(value, str):
        return value
    above, slash, below = value.partition("/")
    try:
        return float(above) / float(below if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f'must be a number, or a fraction such as "1/255", not {shown(value)}') from None


def _lowered(value: Any) -> Any:
    """Libraries write "RGB" and "BICUBIC"."""
    return value.lower() if isinstance(value, str) else value


_ANY_CASE = BeforeValidator(_lowered)
_Filter = Annotated[Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"], _ANY_CASE]
_Size = Annotated[_Side | _Sides, BeforeValidator(_size)]
_Positive = Annotated[float, Field(gt=0)]
_Scale = Annotated[_Positive, BeforeValidator(_scale), WithJsonSchema({"type": ["number", "string"]})]
_CHANNELS = Field(min_length=1, max_length=3)
_NUMBERS = WithJsonSchema({"type": ["number", "array"], "items": {"type": "number"}})
_Means = Annotated[list[float], _CHANNELS, BeforeValidator(_listed), _NUMBERS]
_Deviations = Annotated[list[_Positive], _CHANNELS, BeforeValidator(_listed), _NUMBERS]
_Columns = Annotated[
    list[values.Text],
    Field(min_length=1, max_length=2),
    BeforeValidator(_listed),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]


class PreprocessConfig(ConfigTable):
    """How samples become tensors. Each key replaces what the exporter's files say."""

    resize: _Size | None = None
    """A picture's shorter side, or [height, width]. By default the model's size."""
    crop: _Size | None = None
    """The centre that is kept after `resize`: a side, or [height, width]."""
    letterbox: Annotated[int, Field(ge=0, le=255)] | None = None
    """Keep the proportions, and pad both sides with this grey, such as 114."""
    interpolation: _Filter | None = None
    """Pillow's filter for resizing. By default "bilinear"."""
    scale: _Scale | None = None
    """What pixels of 0 to 255 are multiplied by: 1, or "1/255"."""
    mean: _Means | None = None
    """Subtracted after `scale`, for each channel in the model's order."""
    deviation: _Deviations | None = None
    """What each channel is then divided by."""
    channels: Annotated[Literal["rgb", "bgr"], _ANY_CASE] | None = None
    """The order of the colours. By default "rgb"."""
    sample_rate: Annotated[int, Field(ge=1000, le=384_000)] | None = None
    """The rate that sound is resampled to."""
    standardize: bool | None = None
    """Give each clip a mean of 0 and a variance of 1."""
    tokenizer: values.PathText | None = None
    """A tokenizer.json."""
    tokens: Annotated[int, Field(ge=1, le=1 << 20)] | None = None
    """The most tokens that a text keeps."""
    text_column: _Columns | None = None
    """A table's column of text, or a pair of them."""
    label_column: values.Text | Literal[False] | None = None
    """A table's column of labels or transcripts. False ignores all labels, subfolders' too."""

    @classmethod
    def conflicts(cls, data: dict[str, Any]) -> Iterator[Problem]:
        if "letterbox" in data and "crop" in data:
            yield conflict(("crop",), "letterbox")


def table_of(preprocess: PreprocessConfig | str | None) -> PreprocessConfig:
    return preprocess if isinstance(preprocess, PreprocessConfig) else PreprocessConfig()


def names_function(preprocess: str) -> bool:
    return preprocess.rpartition(":")[0].lower().endswith(".py")


def _preprocess(value: Any) -> Any:
    if isinstance(value, dict | PreprocessConfig):
        return PreprocessConfig.model_validate(value)
    if not (isinstance(value, str) and value.strip()):
        raise ValueError(f'must be a table, "file.py:function" or a folder, not {shown(value)}')
    return value


def _classes(value: Any) -> Any:
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(f"must be a list of names, or a file of them, not {shown(value)}")
    return value


Preprocess = Annotated[PreprocessConfig | values.PathText, BeforeValidator(_preprocess)]
Classes = Annotated[list[str] | values.PathText, BeforeValidator(_classes)]
