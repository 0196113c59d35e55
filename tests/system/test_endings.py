"""However a run is ended, what it measured is stored and no process stays behind."""

import json
import random
import subprocess
import sys
import time

import pytest

from artefacts import not_under_wine, on_windows
from support import Outcome

pytestmark = on_windows

SEND_EVENT = """
import ctypes, sys
kernel32 = ctypes.WinDLL("kernel32")
kernel32.FreeConsole()
assert kernel32.AttachConsole(int(sys.argv[1]))
kernel32.SetConsoleCtrlHandler(None, True)
assert kernel32.GenerateConsoleCtrlEvent(int(sys.argv[2]), 0)
"""
# Windows calls the handlers in a new thread, and ends the process when one has dealt with a close.
IMITATE_EVENT = """
import os, signal, threading, time
from orchestra._system import win32
handlers, register = [], win32.SetConsoleCtrlHandler
win32.SetConsoleCtrlHandler = lambda handler, add: (handlers.append(handler), register(handler, add))
def deliver():
    while not os.path.exists("now"):
        time.sleep(0.1)
    if handlers[0](EVENT):
        os._exit(99)
    signal.raise_signal(signal.SIGBREAK)
threading.Thread(target=deliver, daemon=True).start()
"""
# A driver that holds the GIL, so that the worker cannot notice the end of its pipe.
DEAF = """
import ctypes, os, threading, time
def block():
    while "onnxruntime" not in __import__("sys").modules:
        time.sleep(0.01)
    open("deaf", "w").close()
    ctypes.PyDLL("kernel32").Sleep(600_000)
threading.Thread(target=block, daemon=True).start()
"""


@pytest.fixture
def start(project):
    def start(out="out", duration="1h", **tables):
        session = {"model": project.model(), "threads": 1, "rate": 50}
        config = project.config(run={"duration": duration, "warmup": 0}, sessions={"s": session}, **tables)
        flags = {"creationflags": subprocess.CREATE_NO_WINDOW}  # In a console of its own.
        return project.start("run", config, "--json", "--out", out, **flags)

    return start


def expect_stopped(project, core, status, cause):
    streams = core.communicate(timeout=120)
    outcome = Outcome(core.returncode, *streams).expect(status)
    assert [f["message"].split(";")[0] for f in outcome.result["findings"]] == [f"stopped by {cause}"]
    assert outcome.session["requests"] > 0
    assert json.loads((project.folder / "out/result.json").read_bytes()) == outcome.result


@pytest.mark.parametrize(
    ("event", "cause"), [(0, "Ctrl-C"), pytest.param(1, "Ctrl-Break", marks=not_under_wine("ctrl-break"))]
)
def test_a_key_at_the_console_stops_the_run(project, start, journal, survivors, wait_for, event, cause):
    core = start()
    wait_for(lambda: journal().count(b'"tick"') > 1)
    subprocess.run([sys.executable, "-c", SEND_EVENT, str(core.pid), str(event)], check=False)
    expect_stopped(project, core, 130, cause)
    wait_for(lambda: not survivors(), 30)


@pytest.mark.parametrize(("event", "status", "cause"), [(1, 130, "Ctrl-Break"), (2, 143, "SIGHUP")])
def test_an_imitated_break_or_close_waits_for_the_save(
    project, start, journal, survivors, wait_for, customize, event, status, cause
):
    customize(IMITATE_EVENT.replace("EVENT", str(event)))
    core = start()
    wait_for(lambda: journal().count(b'"tick"') > 1)
    (project.folder / "now").touch()
    expect_stopped(project, core, status, cause)
    wait_for(lambda: not survivors(), 30)


def test_a_worker_that_holds_the_gil_dies_with_the_core(project, start, survivors, wait_for, customize):
    customize(DEAF, "worker")
    core = start()
    wait_for((project.folder / "deaf").exists)
    assert any("orchestra._worker.main" in process.cmdline() for process in survivors())
    core.kill()
    wait_for(lambda: not survivors(), 30)


def test_killing_the_core_at_ten_random_moments_leaves_no_process(start, journal, survivors, wait_for):
    began = time.monotonic()
    core = start()
    wait_for(lambda: b'"tick"' in journal())
    until_measuring_s = time.monotonic() - began
    assert len(survivors()) >= 3
    for attempt in range(10):
        core.kill()
        wait_for(lambda: not survivors(), 30)
        core = start(f"out{attempt}")
        time.sleep((attempt + random.Random(attempt).random()) / 9 * until_measuring_s)
    core.kill()
    wait_for(lambda: not survivors(), 30)


def test_a_killed_soak_is_resumed(project, start, journal, survivors, wait_for):
    core = start(duration=6, soak={"interval": 0.3})
    wait_for(lambda: journal().count(b'"event":"interval"') > 1)
    core.kill()
    wait_for(lambda: not survivors(), 30)
    killed = project.orchestra("report", "out", "--json")
    resumed = project.orchestra("run", "out", "--resume", "--json")
    assert killed.result["verdict"] == "interrupted"
    assert resumed.case["soak"]["elapsed_s"] >= 6 > killed.case["soak"]["elapsed_s"]
    assert resumed.session["requests"] > killed.session["requests"] > 0
    assert [incident["kind"] for incident in resumed.case["soak"]["incidents"]] == ["resumed"]
