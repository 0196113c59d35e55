"""Rewrite hooks.md from the hooks' and dataclasses' own source: `python docs/plugins/generate.py`."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from orchestra import hookspecs, plugin

PAGE = Path(__file__).with_name("hooks.md")

_LEAD = """<!-- Written by docs/plugins/generate.py from the docstrings. Edit those. -->
# Hooks

A plugin is a module, named by an entry point in the group `orchestra.providers`, whose hooks are marked with
`orchestra.plugin.hookimpl`. The [tutorial](README.md) makes one."""


def reference() -> str:
    return "\n\n".join([_LEAD, *_hooks(), *_data(), *_helpers()]) + "\n"


def _hooks() -> Iterator[str]:
    tree = ast.parse(inspect.getsource(hookspecs))
    yield f"## In calling order\n\n{ast.get_docstring(tree)}"
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield from (
                f"### {node.name}",
                f"```python\n{_signature(node)}\n```",
                ast.get_docstring(node) or "",
            )


def _data() -> Iterator[str]:
    yield "## Data\n\nAll of it is in `orchestra.plugin`. The dataclasses are frozen."
    body = _plugin_statements()
    yield _table(
        ("Name", "Value", "Meaning"),
        [
            (_code(node.targets[0]), _code(node.value), text)
            for node, text in _documented(body)
            if isinstance(node, ast.Assign)
        ],
    )
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from (f"### {node.name}", ast.get_docstring(node) or "")
            yield _table(("Field", "Type", "Default", "Meaning"), list(_fields(node)))
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                    is_property = "property" in map(ast.unparse, member.decorator_list)
                    name = member.name if is_property else _signature(member).replace("cls, ", "")
                    yield f"`{name}`: {ast.get_docstring(member)}"


def _helpers() -> Iterator[str]:
    yield "## Helpers\n\nThese are in `orchestra.plugin` too."
    for node in _plugin_statements():
        if isinstance(node, ast.FunctionDef):
            yield f"`{_signature(node)}`: {ast.get_docstring(node)}"


def _plugin_statements() -> list[ast.stmt]:
    files = sorted(Path(plugin.__file__).parent.glob("_[!_]*.py"))
    return [node for file in files for node in ast.parse(file.read_bytes()).body]


def _fields(owner: ast.ClassDef) -> Iterator[tuple[str, ...]]:
    for node, text in _documented(owner.body):
        if isinstance(node, ast.AnnAssign):
            default = (
                _code(node.value).replace("field(default_factory=dict)", "{}") if node.value else "required"
            )
            yield _code(node.target), _code(node.annotation), default, text


def _documented(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement, with the string that follows it."""
    for node, after in zip_longest(body, body[1:]):
        follows = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
        yield node, after.value.value if follows else ""


def _signature(node: ast.FunctionDef) -> str:
    return f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"


def _code(node: ast.expr) -> str:
    return f"`{ast.unparse(node)}`"


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
