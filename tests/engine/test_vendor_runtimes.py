"""`python = "..."`, with real interpreters that hold only a runtime and numpy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rig.cache import cached, run
from rig.runtimes import REQUIREMENTS
from support import RELU, ROOT, SQUARE

pytestmark = pytest.mark.slow

PARTLY_OFFLOADED = "(float[N,2] x) => (float[N,2] y) { s = Mul(x, x) y = ai.onnx.ml.Binarizer(s) }"


def find_python(version):
    """One that starts: a version manager's shim may be on PATH and refuse to."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in filter(
        None, [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]
    ):
        if subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            return str(path)
    return pytest.skip(f"no python{version} was found")


def empty_environment(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return next(folder.glob("**/site-packages"))


def borrow(site, python, *patterns):
    source = next(python.parents[1].glob("lib/*/site-packages"))
    for path in (path for pattern in patterns for path in source.glob(pattern)):
        (site / path.name).symlink_to(path)


@pytest.fixture(params=["plugin", "built-in"])
def flavour(request):
    if request.param == "built-in":
        return {"provider": "openvino", "python": str(request.getfixturevalue("openvino_python"))}
    request.getfixturevalue("openvino")
    return {"provider": "openvino"}


def test_nothing_is_installed_or_written_in_the_vendors_environment(project, old_python, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    site = empty_environment(environment := project.folder / "vendor")
    borrow(site, old_python, "numpy*", "onnxruntime-*")
    source = next(old_python.parents[1].glob("lib/*/site-packages/onnxruntime"))
    shutil.copytree(source, site / "onnxruntime", ignore=shutil.ignore_patterns("__pycache__"))

    def listing():
        return {path: path.lstat().st_mtime_ns for path in environment.rglob("*")}

    before = listing()
    assert project.run(python="vendor").expect(0).session["runtime_version"] == "1.23.2"
    assert listing() == before


def test_old_runtime_has_its_nodes_counted_by_the_profiler(project, old_python, faulty):
    outcome = project.run(PARTLY_OFFLOADED, python=str(old_python), **faulty()).expect(0)
    session = outcome.session
    assert session["nodes"] == {session["chain"][0]["name"]: 1, "CPUExecutionProvider": 1}
    assert (session["work_share"], session["cpu_operators"]) == (0.5, {"Binarizer": 1})
    assert session["verify"]["verdict"] == "pass"
    assert not list(project.folder.rglob("*nodes*"))


def test_old_runtime_cannot_hide_a_provider_that_takes_nothing(project, old_python, faulty):
    assert "took no node" in project.run(RELU, python=str(old_python), **faulty()).expect(1).said("no_nodes")


@pytest.mark.parametrize(
    ("cpu_nodes", "verdict", "code"),
    [("auto", "inconclusive", "nodes_unknown"), ("allow", "pass", "nodes_unproved")],
)
def test_nodes_that_cannot_be_counted_prove_nothing(project, old_python, faulty, cpu_nodes, verdict, code):
    keys = {"python": str(old_python), "cpu_nodes": cpu_nodes, **faulty()}
    outcome = project.run(SQUARE, session_options={"enable_profiling": True}, **keys)
    assert outcome.result["verdict"] == verdict
    assert "1.23.2 did not say which provider took each node" in outcome.said(code)


@pytest.mark.parametrize(("graph", "status"), [(SQUARE, 0), (PARTLY_OFFLOADED, 1)])
def test_cpu_nodes_are_forbidden_on_a_runtime_that_cannot_count(project, old_python, faulty, graph, status):
    outcome = project.run(graph, python=str(old_python), cpu_nodes="forbid", **faulty()).expect(status)
    assert not outcome.said("nodes_unknown")
    assert ("CPU EP" in outcome.said("load_failed")) == bool(status)


def test_sessions_of_one_case_each_get_their_own_interpreter(project, old_python, openvino_python):
    sessions = {
        "own": {},
        "old": {"python": str(old_python)},
        "vendor": {"python": str(openvino_python), "provider": "openvino", "verify": {"against": "old"}},
    }
    config = project.config(run={"requests": 20}, defaults={"model": project.model()}, sessions=sessions)
    results = project.orchestra("run", config, "--json").expect(0).case["sessions"]
    assert [results[name]["runtime_version"] for name in ("old", "vendor")] == ["1.23.2", "1.24.1"]
    assert [result["requests"] for result in results.values()] == [20] * 3


def test_two_owners_of_the_runtime_are_refused_unless_one_is_whole(project, old_python, openvino_python):
    site = empty_environment(project.folder / "both")
    borrow(site, old_python, "numpy*", "onnxruntime-*")
    borrow(site, openvino_python, "onnxruntime_openvino-*")
    source = next(old_python.parents[1].glob("lib/*/site-packages/onnxruntime"))
    shutil.copytree(source, site / "onnxruntime")
    assert "its files are those of onnxruntime " in project.run(python="both").expect(0).said("two_runtimes")

    (site / "onnxruntime/LICENSE").write_text("another distribution's", encoding="utf-8")
    said = project.run(python="both").expect(2).said("two_runtimes")
    assert "pip uninstall onnxruntime onnxruntime-openvino" in said
    assert project.orchestra("providers", "--python", "both/bin/python").expect(2)


@pytest.mark.parametrize(("present", "missing"), [("onnxruntime*", "numpy"), ("numpy*", "onnxruntime")])
def test_interpreter_without_a_package_is_refused_by_its_name(project, old_python, present, missing):
    borrow(empty_environment(project.folder / "bare"), old_python, present)
    outcome = project.run(python="bare").expect(2)
    assert missing in outcome.said("no_runtime").splitlines()[0].partition("cannot import onnxruntime:")[2]
    assert "Traceback" not in outcome.stdout


@pytest.mark.parametrize("path", ["nowhere/python", "./model.onnx", "./", "true"])
def test_path_that_is_no_python_is_refused(project, path):
    (finding,) = project.run(python=path).expect(2).findings
    assert finding["key"] == "sessions.s.python"


@pytest.mark.parametrize("version", ["2.7", "3.9"])
def test_older_python_is_refused_with_the_version_needed(project, version):
    assert "Python 3.10 or later" in project.run(python=find_python(version)).expect(2).said("bad_python")


def test_worker_and_every_plugin_run_on_python_3_10(project):
    base, requirements = find_python("3.10"), [*REQUIREMENTS["old"], "numpy"]

    def install(folder):
        run(base, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", "--no-deps", *requirements)

    python = cached("python-3.10", [base, *requirements], install) / "bin/python"
    assert project.run(python=str(python)).expect(0).session["requests"] == 20
    listed = project.orchestra("providers", "--python", python, "--json").expect(0).result["providers"]
    assert not [provider for provider in listed if provider["status"] == "broken"]


def test_one_openvino_config_runs_on_both_flavours(project, flavour):
    (project.folder / "cpu.json").write_text(json.dumps({"CPU": {"ENABLE_CPU_PINNING": "NO"}}), "utf-8")
    options = {
        "precision": "FP32",
        "streams": 2,
        "cache_dir": "blobs",
        "load_config": "cpu.json",
        "reshape_input": "x[5,4]",
    }
    session = project.run(RELU, threads=1, memory="pinned", options=options, **flavour).expect(0).session
    output = session["tensors"]["y"]
    assert (output["shape"], output["preallocated"]) == ([5, 4], True)
    assert output["memory"] == ("host" if "python" in flavour else "pinned")
    assert session["verify"]["verdict"] == "pass"
    assert "ENABLE_CPU_PINNING" in session["chain"][0]["options"]["load_config"]
    assert list(project.folder.glob("blobs/*.blob"))


def test_openvino_example_runs_on_both_flavours(project, flavour):
    flags = ["--set", f"python={flavour['python']}"] if "python" in flavour else []
    outcome = project.orchestra("run", ROOT / "configs/openvino.toml", "--requests", 4, "--json", *flags)
    assert len(outcome.expect(0).session["by_shape"]) == 2


def test_absent_gpu_is_refused_and_a_missing_load_config_is_named(project, flavour):
    assert "GPU.9" in project.run(device="GPU.9", **flavour).expect(2).said("absent")
    outcome = project.run(options={"load_config": "missing.json"}, **flavour).expect(2)
    assert "missing.json" in outcome.said("bad_option")


def test_providers_looks_in_the_named_environment(project, openvino_python):
    screen = project.orchestra("providers", "--python", openvino_python.parents[1]).expect(0).stdout
    assert "openvino  present" in screen and "onnxruntime-openvino 1.24.1" in screen
    assert "vitisai  absent" in screen and "Ryzen AI software" in screen


def test_providers_gives_each_device_its_own_reason(project, flavour):
    flags = ["--python", flavour["python"]] if "python" in flavour else []
    listed = project.orchestra("providers", "--json", *flags).expect(0).result["providers"]
    devices = {
        d["name"]: d for provider in listed if provider["name"] == "openvino" for d in provider["devices"]
    }
    assert devices["CPU"]["present"] and devices["AUTO"]["present"]
    assert devices["NPU"]["present"] or "found no NPU" in devices["NPU"]["reason"]
