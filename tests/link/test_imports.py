"""Imports are most of a short run's time, so each process leaves out what a plain run does not use."""

import os
import subprocess
import sys

RECORDER = """
import os, sys
log = open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.txt"), "w", buffering=1)
class Recorder:
    def find_spec(self, name, path=None, target=None):
        print(name, file=log)
sys.meta_path.insert(0, Recorder())
"""
FEATURES = [
    "_contract",
    "_kit",
    "_lab",
    "_locate",
    "_optests",
    "_perf_test",
    "_protocol.contract",
    "_protocol.optests",
    "_protocol.probes",
    "_protocol.traces",
    "_runtime.programs",
    "_scenarios.soak",
]
LIBRARIES = ["dask", "distributed", "huggingface_hub", "jinja2", "tokenizers"]
UNUSED = {*LIBRARIES, *(f"orchestra.{name}" for name in FEATURES)}
UNUSED_BY = {
    "orchestra._cli.main": {"numpy", "onnx", "onnxruntime"},
    "orchestra._preparer.services": {"anyio", "click", "filelock", "rich", "orchestra._result.soak"},
    "orchestra._worker.host": {"anyio", "onnx", "psutil", "pydantic", "orchestra._protocol.preparer"},
}
"""By a module that tells the core, the preparer and the worker apart."""


def test_a_plain_run_imports_only_what_it_uses(project, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(RECORDER, encoding="utf-8")
    config = project.config(run={"requests": 5}, sessions={"s": {"model": project.model()}})
    subprocess.run(
        [sys.executable, "-m", "orchestra", "run", config],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": str(site)},
        check=True,
    )
    processes = [set(path.read_text(encoding="utf-8").split()) for path in site.glob("*.txt")]
    for marker, unused in UNUSED_BY.items():
        (imported,) = (names for names in processes if marker in names)
        assert not imported & (UNUSED | unused), marker
