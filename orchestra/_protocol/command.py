"""What a child can be asked. Each command is a frozen dataclass, typed with its answer.

Commands are never compared or printed, so they leave out `eq` and `repr`: half the cost of making a class.
"""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Any, Generic, TypeVar

R = TypeVar("R")
ServiceT = TypeVar("ServiceT")


class Command(Generic[R]):
    """A command whose answer is an `R`."""


class Streaming(Command[None], Generic[R]):
    """A command that sends any number of `R` while it works, and answers with nothing."""


def payload_type(command: Command[Any]) -> Any:
    """Give the `R` of a command's class."""
    (base,) = vars(type(command))["__orig_bases__"]
    return typing.get_args(base)[0]


def answers(kind: type[Command[R]]) -> Callable[[Callable[[ServiceT, Any], R]], Callable[[ServiceT, Any], R]]:
    """Mark a method of a child's service as the one that answers `kind`."""

    def mark(method: Callable[[ServiceT, Any], R]) -> Callable[[ServiceT, Any], R]:
        vars(method)["command"] = kind
        return method

    return mark


def handlers(*services: object) -> dict[str, tuple[type[Any], Callable[[Any], object]]]:
    """Give, by each command's name, its class and the method that answers it."""
    return {
        method.command.__name__: (method.command, getattr(service, name))
        for service in services
        for name, method in vars(type(service)).items()
        if hasattr(method, "command")
    }
