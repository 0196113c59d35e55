"""What the manual shows, one fact a line. Run this file to add new ones to `surface.txt`; it removes none."""

import dataclasses
import importlib
import inspect
import re
import typing
from pathlib import Path

import click

import orchestra
from orchestra._cli.main import cli
from orchestra._config.json_schema import json_schema
from orchestra._providers.discovery import find_plugin
from orchestra._providers.provider import Provider
from orchestra._result.metrics import REQUIRABLE
from orchestra._result.verdicts import EXIT_CODES

PINNED = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]
BUNDLED = (
    "coreml",
    "cpu",
    "cuda",
    "directml",
    "generic",
    "openvino",
    "qnn",
    "tensorrt",
    "tensorrt-rtx",
    "vitisai",
)


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


def current():
    facts = {
        *python_names(),
        *commands(cli, "orchestra"),
        *config_keys(),
        *result_fields(orchestra.Result, "result"),
    }
    facts |= {f"exit {verdict} {code}" for verdict, code in EXIT_CODES.items()}
    facts |= {f"threshold {name}" for name in REQUIRABLE}
    for provider in BUNDLED:
        options = Provider(find_plugin(provider)).info.options
        facts |= {
            f"option {provider} {name}" for option in options for name in (option.name, *option.aliases)
        }
    return facts


def documented(facts):
    """Leave out each result field that the manual does not name, since it may change."""
    pages = [page for page in (ROOT / "docs").rglob("*.md") if page.name != "architecture.md"]
    text = "\n".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *pages])
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))))
    fields = {fact for fact in facts if fact.startswith("field ")}
    return facts - {field for field in fields if not shown.issuperset(field.split(".")[1:])}


def python_names():
    for module_name in ("orchestra", "orchestra.plugin", "orchestra.hookspecs", "orchestra.testing"):
        module = importlib.import_module(module_name)
        for name in getattr(module, "__all__", None) or [
            n for n in vars(module) if n.startswith("orchestra_")
        ]:
            value, path = getattr(module, name), f"{module_name}.{name}"
            yield f"name {path}"
            if inspect.isfunction(value):
                yield from signature(value, path)
            elif inspect.isclass(value) and value is not orchestra.Config:
                if dataclasses.is_dataclass(value) and value is not orchestra.Result:
                    yield from signature(value, path)
                yield from members(value, path)


def members(kind, path):
    for name, member in vars(kind).items():
        if not name.startswith("_") and isinstance(member, property | classmethod | type(members)):
            yield f"name {path}.{name}"
            if not isinstance(member, property):
                yield from signature(getattr(kind, name), f"{path}.{name}")


def signature(function, path):
    """The required names are one fact, so that a new required argument counts as a removal."""
    parameters = inspect.signature(function).parameters.values()
    if not path.startswith("orchestra.hookspecs"):  # A hook takes only the arguments that it names.
        yield f"requires {path}({', '.join(p.name for p in parameters if p.default is p.empty)})"
    for index, parameter in enumerate(parameters):
        yield f"argument {path} {parameter.name}" + f" at {index}" * (
            parameter.kind != parameter.KEYWORD_ONLY
        )


def commands(command, path):
    yield f"command {path}"
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (f"flag {path} {flag}" for flag in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def config_keys():
    schema = json_schema()

    def walk(node, path, seen):
        if (reference := node.get("$ref")) and reference not in seen:
            yield from walk(schema["$defs"][reference.rpartition("/")[2]], path, {*seen, reference})
        for key, inner in node.get("properties", {}).items():
            if (path, key) != ("", "defaults"):
                yield f"config {path}{key}"
                yield from walk(inner, f"{path}{key}.", seen)
        if isinstance(inner := node.get("additionalProperties"), dict):
            yield from walk(inner, f"{path}*.", seen)
        for inner in node.get("anyOf", []):
            yield from walk(inner, path, seen)
        yield from (f"config {path[:-1]} = {choice}" for choice in node.get("enum", []))

    return walk(schema, "", set())


def result_fields(kind, path):
    if dataclasses.is_dataclass(kind):
        for name, hint in typing.get_type_hints(kind).items():
            yield f"field {path}.{name}"
            yield from result_fields(hint, f"{path}.{name}")
    for inner in typing.get_args(kind):
        yield from result_fields(inner, path)


if __name__ == "__main__":
    PINNED.touch()
    PINNED.write_text("\n".join(sorted(pinned() | documented(current()))) + "\n", encoding="utf-8")
