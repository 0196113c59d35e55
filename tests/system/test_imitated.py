"""Windows' habits that Wine hides, imitated on any system."""

import pytest
import tomllib

from artefacts import WINDOWS

COARSE_CLOCK = """
import time
fine = time.monotonic
time.monotonic = lambda: fine() // 0.25 * 0.25
"""
CODE_PAGE = """
import sys
for stream in (sys.stdout, sys.stderr):
    stream.reconfigure(encoding="cp1252")
"""
NOTE_TELEMETRY = """
import onnxruntime
real = onnxruntime.disable_telemetry_events
onnxruntime.disable_telemetry_events = lambda: (open("ROLE.off", "w").close(), real())
"""
POWERSHELL = """
from orchestra._system import system
system.shell_keeps_bytes = False
"""


def test_a_run_shorter_than_a_tick_of_the_clock_passes(project, customize):
    customize(COARSE_CLOCK)
    outcome = project.run(run={"requests": 2}).expect(0)
    if WINDOWS and outcome.case["window_s"] < 0.1:  # Too few ticks of CPU time to give a figure.
        assert outcome.case["cpu_cores"] is None


def test_each_child_tells_the_runtime_to_send_no_telemetry(project, customize):
    for role in ("worker", "preparer"):
        customize(NOTE_TELEMETRY.replace("ROLE", role), role)
    project.run(verify=True).expect(0)
    assert sorted(path.name for path in project.folder.glob("*.off")) == ["preparer.off", "worker.off"]


def test_redirected_output_is_utf8_and_arguments_are_not_expanded(project, customize, monkeypatch):
    customize(CODE_PAGE)
    monkeypatch.setenv("K", "expanded")
    assert "网 é $K %K% $$.toml" in project.orchestra("run", "网 é $K %K% $$.toml").expect(2).stderr


@pytest.mark.slow
def test_a_config_that_windows_powershell_redirected_runs(project, customize):
    customize(POWERSHELL)
    model = project.model(name="modèle 模型 🎻.onnx")
    written = project.orchestra("init", model).expect(0).stdout.encode().decode("cp437")
    (project.folder / "model.toml").write_text(written, encoding="utf-16", newline="\r\n")
    (session,) = tomllib.loads(written)["sessions"].values()
    assert session["model"].endswith(model)
    project.orchestra("run", "model.toml", "--requests", 5).expect(0)
