import os
import re
import runpy
import shlex
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from orchestra._base.findings import RefusedError
from orchestra._kit.scaffold import write_scaffold
from orchestra.testing import check_plugin
from support import ROOT, SQUARE

DOCS = ROOT / "docs" / "plugins"
LATE_WARNING = """
@hookimpl
def orchestra_describe_provider():
    return ProviderInfo(runtime_name="Acme", takes_library=True)

@hookimpl
def orchestra_open_provider(settings):
    return contextlib.nullcontext(ProviderSetup(libraries={"Acme": settings.library}))

@hookimpl
def orchestra_open_session():
    line = b"2026-01-01 00:00:00.0 [W:onnxruntime:Default, a.cc:1 Run] moved to the CPU\\n"
    return contextlib.nullcontext(SessionResources(wait=lambda: os.write(2, line)))

@hookimpl
def orchestra_explain_placement(log):
    warnings = [line.text for line in log if line.level == "warning"]
    return Explanation(findings=tuple(Finding(code="moved", message=text) for text in warnings[:1]))
"""


@pytest.mark.parametrize(
    "name", ["", "Acme", "1up", "a b", "../up", "a/b", "a-", "acme\n", "x" * 33, "orchestra-a", "ort", "cpu"]
)
def test_a_bad_or_taken_name_writes_nothing(tmp_path, name):
    with pytest.raises(RefusedError):
        write_scaffold(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(project):
    folder = Path(project.orchestra("plugin", "new", "acme", "--json").expect(0).result["folder"])
    (folder / "README.md").write_text("mine", encoding="utf-8")
    assert "already exists" in project.orchestra("plugin", "new", "acme").expect(2).stderr
    assert (folder / "README.md").read_text(encoding="utf-8") == "mine"


def test_a_name_of_two_words_gives_valid_python(tmp_path):
    folder, _ = write_scaffold("acme-npu", tmp_path)
    plugin = runpy.run_path(str(folder / "src" / "orchestra_acme_npu" / "__init__.py"))
    assert plugin["orchestra_describe_provider"]().runtime_name == "AcmeNpuExecutionProvider"


def test_the_hook_reference_is_current():
    page = runpy.run_path(str(DOCS / "generate.py"))["reference"]()
    assert (DOCS / "hooks.md").read_text(encoding="utf-8") == page, "run: python docs/plugins/generate.py"


@pytest.mark.slow
def test_the_scaffold_is_typed(tmp_path):
    folder, _ = write_scaffold("acme", tmp_path)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "src"]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_scaffold_drives_a_real_library(tmp_path, install, test_provider_library):
    folder, _ = write_scaffold("acme", tmp_path)
    source = (folder / "src" / "orchestra_acme" / "__init__.py").read_text(encoding="utf-8")
    install(source.replace("from __future__ import annotations", ""), describe=False)
    assert "verified: a product" in check_plugin("acme", overrides={"library": str(test_provider_library)})


@pytest.mark.slow
def test_the_scaffold_finds_its_library_in_a_wheel_and_names_its_simulator(
    project, tmp_path, install, test_provider_library
):
    folder, _ = write_scaffold("acme", tmp_path)
    source = (folder / "src" / "orchestra_acme" / "__init__.py").read_text(encoding="utf-8")
    install(source.replace("from __future__ import annotations", ""), describe=False)
    (package := tmp_path / "site" / "onnxruntime_ep_acme").mkdir()
    (package / "libonnxruntime_providers_acme.so").symlink_to(test_provider_library)
    assert project.run(SQUARE, provider="acme", device="SIMULATOR").expect(0).session["simulated"]


def test_a_plugin_from_the_first_scaffold_still_passes(install):
    source = (ROOT / "tests/compatibility/plugins/scaffold-1.py.txt").read_text(encoding="utf-8")
    install(source.replace("from __future__ import annotations", ""), describe=False)
    assert "PASS  acme" in check_plugin("acme")


@pytest.mark.slow
def test_a_plugin_hears_a_warning_that_comes_only_with_the_first_requests(
    project, install, test_provider_library
):
    install(LATE_WARNING, describe=False)
    outcome = project.run(SQUARE, provider="acme", library=str(test_provider_library)).expect(1)
    assert "moved to the CPU" in outcome.said("moved")
    assert outcome.session["latency_s"] is None


@pytest.fixture
def fresh_python(tmp_path):
    """An environment of its own to install into, which borrows this one's packages."""
    folder = tmp_path / "venv"
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
    lines = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    Path(paths["purelib"], "borrowed.pth").write_text(lines, encoding="utf-8")
    return str(Path(paths["scripts"], "python"))


@pytest.mark.slow
def test_the_tutorial_works_as_written(project, fresh_python):
    """Runs each `sh` block, applies each `diff` block, and looks for each `text` block in the last output."""
    programs = {"python": [fresh_python], "orchestra": [fresh_python, "-m", "orchestra"]}
    blocks = re.findall(r"```(\w+)\n(.*?)```", (DOCS / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    assert {kind for kind, _ in blocks} == {"sh", "diff", "text"}
    output = ""
    for kind, block in blocks:
        lines = block.splitlines()
        if kind == "sh":
            output = ""
            for program, *arguments in map(shlex.split, lines):
                command = [*programs[program], *arguments]
                done = subprocess.run(command, cwd=project.folder, capture_output=True, encoding="utf-8")
                assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
                output += done.stdout + done.stderr
        elif kind == "text":
            assert [line for line in lines if line not in output] == [], output
        else:
            path = project.folder / lines[0].removeprefix("--- ")
            old, new = ("\n".join(line[1:] for line in lines[1:] if line[0] != sign) for sign in "+-")
            text = path.read_text(encoding="utf-8")
            assert text.count(old) == 1
            path.write_text(text.replace(old, new), encoding="utf-8")
