"""What every table of a config has in common: it is strict, and reports all its faults at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from orchestra._config.problems import Problem, ProblemsError, problems_of, unknown_key


class ConfigTable(BaseModel):
    # A table's validator is built on first use, since most commands meet only two kinds of table.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def conflicts(cls, data: dict[str, Any]) -> Iterator[Problem]:
        """Faults between keys. `data` is not validated yet, so that these are reported with the rest."""
        return iter(())

    @model_validator(mode="wrap")
    @classmethod
    def _gather_problems(cls, data: Any, validate: Callable[[Any], Any]) -> Any:
        if not isinstance(data, dict):
            return validate(data)
        fields = cls.model_fields
        problems = [unknown_key(str(key), fields) for key in data if key not in fields]
        problems.extend(cls.conflicts({key: value for key, value in data.items() if value is not None}))
        try:
            table = validate({key: value for key, value in data.items() if key in fields})
        except ValidationError as error:
            raise ProblemsError([*problems, *problems_of(error)]) from None
        if problems:
            raise ProblemsError(problems)
        return table


def conflict(path: tuple[str, ...], other: str) -> Problem:
    return Problem(path, f"cannot be used together with {other}", "Keep one of the two.", "conflict")
