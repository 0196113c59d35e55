"""The catalogue holds every code in the source, and no other."""

import ast
import functools
import importlib
import re
import runpy
import sys
import types
from collections import Counter
from pathlib import Path

import pytest

from orchestra._base.catalogue import SUBJECTS, verdict_of
from orchestra._base.codec import decode, encode
from orchestra._base.findings import FindingsError
from orchestra._protocol import events
from orchestra._protocol.sessions import PluginRef
from orchestra._providers.provider import Provider
from orchestra._report.content.outline import outline
from orchestra._result.run import Result
from orchestra._store.state import RunState
from orchestra.plugin import Finding, FindingKind, ProviderInfo, hookimpl

ROOT = Path(__file__).parents[2]
ROWS = [row for rows in SUBJECTS.values() for row in rows]
CODE = re.compile(r"[a-z][a-z0-9_]*")


@functools.cache
def modules(package):
    """Give the nodes of each file, apart from those that declare codes."""
    files = [f for f in sorted(package.rglob("*.py")) if "catalogue" not in (f.parent.name, f.stem)]
    return {file: list(ast.walk(ast.parse(file.read_bytes()))) for file in files}


def parameters(node):
    if isinstance(node, ast.ClassDef):
        return [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]
    return [argument.arg for argument in node.args.args if argument.arg != "self"]


def code_positions(nodes):
    """Give the position of `code` in each function or class, or None where it has none."""
    defined = {n.name: parameters(n) for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    return {name: names.index("code") if "code" in names else None for name, names in defined.items()}


def given_as_code(node, positions):
    if isinstance(node, ast.Call):
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
        position = positions.get(getattr(node.func, "id", None) or getattr(node.func, "attr", None))
        if position is not None:
            yield from node.args[position : position + 1]
    elif isinstance(node, ast.FunctionDef):
        defaults = zip(reversed(node.args.args), reversed(node.args.defaults), strict=False)
        yield from (default for argument, default in defaults if argument.arg == "code")
    elif isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == "code":
        yield node.value


def spellings(value):
    if isinstance(value, ast.IfExp):
        return spellings(value.body) + spellings(value.orelse)
    if isinstance(value, ast.JoinedStr):
        return ["".join(part.value if isinstance(part, ast.Constant) else ".+" for part in value.values)]
    return [value.value] if isinstance(value, ast.Constant) and CODE.fullmatch(str(value.value)) else []


@functools.cache
def raised(package):
    """Give each code with a place that raises it. One that is put together is given as a pattern."""
    own = {file: code_positions(nodes) for file, nodes in modules(package).items()}
    shared = {n: at for names in own.values() for n, at in names.items() if at is not None and n[0] != "_"}
    found = {}
    for file, nodes in modules(package).items():
        positions = shared | own[file]
        for node in nodes:
            for value in given_as_code(node, positions):
                found |= dict.fromkeys(spellings(value), f"{file.relative_to(ROOT)}:{value.lineno}")
    return found


def unlisted(package, codes):
    return {
        code: place
        for code, place in raised(package).items()
        if code not in codes and not any(re.fullmatch(code, listed) for listed in codes)
    }


def unused(package, codes):
    written = {n.value for nodes in modules(package).values() for n in nodes if isinstance(n, ast.Constant)}
    patterns = [code for code in raised(package) if ".+" in code]
    return [c for c in codes if c not in written and not any(re.fullmatch(each, c) for each in patterns)]


def test_every_code_in_the_source_has_a_row():
    assert not unlisted(ROOT / "orchestra", {row.code for row in ROWS}), (
        "add a Row for each of these to the file of its subject in orchestra/_base/catalogue/, "
        "then run python docs/generate.py"
    )


def test_every_row_is_used_and_stands_once():
    codes = Counter(row.code for row in ROWS)
    assert [code for code, count in codes.items() if count > 1] == []
    assert not unused(ROOT / "plugins", unused(ROOT / "orchestra", codes)), (
        "nothing raises these: delete their rows in orchestra/_base/catalogue/, "
        "then run python docs/generate.py"
    )


@pytest.mark.parametrize(
    "package", sorted((ROOT / "plugins").glob("orchestra_*/")), ids=lambda path: path.name
)
def test_a_bundled_plugin_declares_its_codes(package):
    declared = importlib.import_module(package.name).orchestra_describe_provider().findings
    own = {kind.code for kind in declared}
    # A code that a plugin has not declared goes by its severity, which a warning of ours may not.
    shared = {row.code for row in ROWS if (row.as_warning or row.effect) in ("none", "refused")}
    assert not unlisted(package, own | shared), (
        f"add a FindingKind for each of these to plugins/{package.name}/catalogue.py, "
        "then run python docs/generate.py"
    )
    assert not unused(ROOT / "plugins", own), f"delete these from plugins/{package.name}/catalogue.py"


def test_the_manual_lists_the_catalogue():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    assert generate["FINDINGS"].read_text("utf-8") == generate["findings_page"](), (
        "run python docs/generate.py"
    )


def said(code, severity):
    return Finding(code=code, severity=severity, message="")


@pytest.mark.parametrize(
    ("code", "severity", "exit_code"),
    [
        ("overloaded", "warning", 4),
        ("stand_in", "warning", 0),
        ("dropped", "error", 1),
        ("dropped", "warning", 0),
        ("memory_unused", "warning", 4),
        ("memory_unused", "info", 0),
        ("write_failed", "error", 2),
        ("hang", "error", 3),
        ("stand_in", "error", 1),
        ("unheard_of", "error", 1),
    ],
)
def test_noting_a_finding_applies_its_effect(code, severity, exit_code):
    result = Result()
    result._note([said(code, severity)])
    assert result.exit_code == exit_code


def test_a_report_names_the_warnings_that_decided_it():
    result = Result()
    result._note([said("host_busy", "warning"), said("overloaded", "warning")])
    assert [each.text for each in outline(result).judgements.items] == ["because of the warning overloaded"]


def test_an_error_that_is_raised_has_the_catalogues_verdict():
    assert FindingsError(said("load_failed", "error")).verdict == "fail"
    assert FindingsError(said("write_failed", "error")).verdict == "refused"


@pytest.mark.parametrize(
    ("declared", "verdict"),
    [((), "pass"), ((FindingKind("overloaded", "inconclusive", "."),), "inconclusive")],
)
def test_a_plugins_warning_has_only_the_effect_that_it_declares(declared, verdict, monkeypatch):
    plugin = types.ModuleType("declaring")
    plugin.orchestra_describe_provider = hookimpl(lambda: ProviderInfo(runtime_name="X", findings=declared))
    plugin.orchestra_validate = hookimpl(lambda: [said("overloaded", "warning")])
    monkeypatch.setitem(sys.modules, "declaring", plugin)
    provider = Provider(PluginRef(name="x", target="declaring", distribution="", version=""))
    (finding,) = provider.validate(None, None, None)
    assert verdict_of([decode(Finding, encode(finding))]) == verdict


def test_a_journal_keeps_the_verdict_that_it_recorded():
    state = RunState(Result())
    state.apply(events.Noted(findings=(said("workload_differs", "warning"),), verdict="pass"))
    state.apply(events.Finished(at="then"))
    assert state.view().verdict == "pass"
