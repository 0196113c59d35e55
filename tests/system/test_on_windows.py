"""Whole commands, with Windows' own builds of the runtimes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import orchestra
from artefacts import on_windows
from support import ROOT, Outcome

pytestmark = on_windows

LEAK = """
import ctypes
from onnxruntime.capi.onnxruntime_pybind11_state import InferenceSession
malloc = ctypes.CDLL("ucrtbase").malloc
def leaking(run):
    return lambda *arguments: (malloc(BYTES), run(*arguments))[1]
for name in ("run", "run_with_iobinding"):
    setattr(InferenceSession, name, leaking(getattr(InferenceSession, name)))
"""


def test_the_installed_command_runs_the_npu_config(project):
    command = [Path(sys.executable).with_name("orchestra.exe"), "run", ROOT / "configs/npu.toml"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, encoding="utf-8", timeout=400)
    assert (
        "PASS  saved in orchestra-runs\\npu-"
        in Outcome(done.returncode, done.stdout, done.stderr).expect(0).stdout
    )


def test_a_language_model_generates(project):
    untimed = ["--requests", 4, "--set", "require=[]"]
    session = project.orchestra("run", ROOT / "configs/llm.toml", *untimed, "--json").expect(0).session
    assert session["generation"]["new_tokens"] > 0
    assert session["verify"]["verdict"] == "pass"


def test_a_comparison_freezes_and_thaws_each_side(project):
    model = project.model()
    flags = ["--max-slowdown", "1000%", "--max-duration", "10s", "--set", "threads=1", "--json"]
    outcome = project.orchestra("compare", model, model, *flags)
    assert outcome.result["verdict"] in ("pass", "inconclusive"), outcome.stderr
    assert outcome.result["comparison"]["loaded_together"]
    assert [case["sessions"]["model"]["requests"] > 0 for case in outcome.result["cases"]] == [True, True]


def test_every_path_may_hold_spaces_accents_and_chinese(project, monkeypatch):
    (home := project.folder / "Zoë 王 小明").mkdir()
    for name in ("TMP", "TEMP", "ORCHESTRA_CACHE_DIR"):
        monkeypatch.setenv(name, str(home))
    sessions = {
        "own": {"model": project.model(name="modèle 模型.onnx")},
        "built": {"model": "builtin:encoder"},
    }
    config = project.config("réglage 配置.toml", run={"requests": 5}, sessions=sessions)
    screen = project.orchestra("run", config, "--out", home / "résultat 结果").expect(0).stdout
    assert "résultat 结果" in screen


def test_intels_own_build_runs_in_its_own_environment(project, intel):
    (project.folder / "a modèle").mkdir()
    project.model(name="a modèle/m.onnx")
    session = project.run(model="a modèle/m.onnx", **intel).expect(0).session
    assert (session["provider"], session["runtime_version"]) == ("openvino", "1.24.1")
    assert session["verify"]["verdict"] == "pass"


def test_a_path_that_intels_build_cannot_open_is_explained(project, intel):
    outcome = project.run(model=project.model(name="模型.onnx"), **intel)
    assert 'lacks "模型"' in outcome.said("code_page")


@pytest.mark.parametrize("leak", [0, 1024])
def test_a_soak_fails_only_with_a_leak(project, customize, journal, survivors, wait_for, leak):
    """It lasts for a count of intervals, of which a busy host would fit too few into a set time."""
    if leak:
        customize(LEAK.replace("BYTES", str(leak)), "worker")
    session = {"model": project.model(), "threads": 1, "rate": 300}
    config = project.config(run={"duration": "1h"}, soak={"interval": 0.3}, sessions={"s": session})
    core = project.start("run", config, "--out", "out", stderr=subprocess.DEVNULL)
    wait_for(lambda: journal().count(b'"event":"interval"') > 32, 400)
    core.kill()
    diagnoses = orchestra.read_result(project.folder / "out").cases[0].soak.diagnoses
    assert (diagnoses["memory"].verdict == "fail") == bool(leak), diagnoses
    assert diagnoses["memory"].per_request == pytest.approx(leak, abs=400)
    assert "held at 0" not in diagnoses["descriptors"].message


@pytest.mark.parametrize("lock", ["open", "locked"])
def test_a_reader_of_the_result_does_not_fail_the_run(project, journal, wait_for, lock):
    import _winapi

    config = project.config(run={"duration": 3}, sessions={"s": {"model": project.model(), "rate": 20}})
    core = project.start("run", config, "--json", "--out", "out")
    wait_for((path := project.folder / "out/result.json").exists)
    sharing = {"open": 3, "locked": 1}[lock]  # As Python opens a file, and as .NET does.
    reader = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)
    streams = core.communicate(timeout=240)
    _winapi.CloseHandle(reader)
    outcome = Outcome(core.returncode, *streams).expect(0)
    if lock == "open":
        assert json.loads(path.read_bytes()) == outcome.result
    else:
        assert "out of date" in outcome.said("result_locked")
        assert project.orchestra("report", "out", "--json").result["verdict"] == "pass"
