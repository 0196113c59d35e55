"""The keys under `verify` that say how close an output must be."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from orchestra._config.problems import shown
from orchestra._config.strict import ConfigTable


def parse_share(value: Any) -> float:
    share = None
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and value.strip().endswith("%"):
            share = float(value.strip()[:-1]) / 100
        elif type(value) in (int, float):
            share = float(value)
    if share is None or not 0 <= share <= 1:
        raise ValueError(f'must be a share such as "99%" or 0.99, not {shown(value)}')
    return share


_SHARE_SCHEMA = {"type": ["number", "string"], "minimum": 0, "maximum": 1, "examples": ["99%"]}


class ToleranceConfig(ConfigTable):
    """How far an output may be from its reference."""

    rtol: Annotated[float, Field(ge=0)] | None = None
    """Relative tolerance."""
    atol: Annotated[float, Field(ge=0)] | None = None
    """Absolute tolerance."""
    cosine: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The least cosine similarity."""
    top1: Annotated[float, BeforeValidator(parse_share), WithJsonSchema(_SHARE_SCHEMA)] | None = None
    """The least share of rows, over all the data, whose best class is the reference's, such as "99%"."""
    kl: Annotated[float, Field(ge=0)] | None = None
    """The greatest mean KL divergence from the reference's classes, in nats."""


def _output_entry(value: Any) -> ToleranceConfig | bool:
    if not isinstance(value, bool | dict | ToleranceConfig):
        raise ValueError(f"must be a table of limits, or false, not {shown(value)}")
    return value if isinstance(value, bool) else ToleranceConfig.model_validate(value)


OutputEntry = Annotated[ToleranceConfig | bool, BeforeValidator(_output_entry)]


def original_model(against: str | None) -> str | None:
    """Give a loaded `verify.against` if it is a model. No session's name can hold these characters."""
    return against if against and any(each in against for each in "/\\:") else None


def other_session(against: str | None) -> str | None:
    """Give a loaded `verify.against` if it is a session."""
    return None if original_model(against) else against


def selects(pattern: str, output: str) -> bool:
    return pattern == output or fnmatchcase(output, pattern)


def entries_for(entries: Mapping[str, ToleranceConfig | bool], output: str) -> list[ToleranceConfig | bool]:
    """Give those that apply to an output, the strongest last: globs as they were written, then its name."""
    patterns = sorted((each for each in entries if selects(each, output)), key=lambda each: each == output)
    return [entries[pattern] for pattern in patterns]
