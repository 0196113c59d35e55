"""Crashes, hangs and signals: each ends in a verdict and leaves no process behind."""

import json
import platform
import re
import signal
import sys
import time

import psutil
import pytest

from support import RELU, SQUARE, Outcome

DIVIDE = "(int32[1] x, int32[1] by) => (int32[1] y) { y = Div(x, by) }"
GATHER = "(float[10] table, int64[1] at) => (float[1] y) { y = Gather(table, at) }"
EXPAND = "(float[1] x, int64[2] to) => (float[A,B] y) { y = Expand(x, to) }"
POOL = "(float[1,1,2000,2000] x) => (float[1,1,H,W] y) { y = MaxPool<kernel_shape = [400, 400]>(x) }"
FOLDED_POOL = """(float[1] x) => (float[1,1,H,W] y) {
    shape = Constant<value = int64[4] {1, 1, 1500, 1500}>()
    ones = ConstantOfShape<value = float[1] {1}>(shape)
    pooled = MaxPool<kernel_shape = [400, 400]>(ones)
    y = Add(pooled, x) }"""
LOOP = """(float[1] x) => (float[1] y) {
    trips = Constant<value = int64 {2147483647}>()
    go = Constant<value = bool {1}>()
    y = Loop(trips, go, x) <body = step (int64 i, bool on, float[1] a) => (bool still, float[1] b) {
        still = Identity(on)
        b = Sin(a) }> }"""
REJECTED = {
    "gather": (GATHER, {"at": {"value": 99}}),
    "zero": (DIVIDE, {"by": {"value": 0}}),
    "expand": (EXPAND, {"to": {"value": [2**32, 2**32]}}),
}
SHORT = {"requests": 5, "request_timeout": "1s"}
OPENVINO = {"provider": "openvino", "device": "CPU"}

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def running(project):
    """Start an hour's run, and give it and its children once its folder has recorded `mark`."""
    cores = []

    def start(graph, mark, **keys):
        config = project.config(
            run={"duration": "1h", "warmup": 0}, sessions={"s": {"model": project.model(graph), **keys}}
        )
        cores.append(core := project.start("run", config, "--json", "--out", "out"))
        wait_for(lambda: any(mark in path.read_bytes() for path in project.folder.glob("out/*.jsonl")))
        return core, psutil.Process(core.pid).children(recursive=True)

    yield start
    for core in cores:
        core.kill()
        core.communicate()


def finish(core):
    stdout, stderr = core.communicate(timeout=30)
    return Outcome(core.returncode, stdout, stderr)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 traps this division")
def test_a_native_crash_names_the_signal_and_the_phase(project):
    outcome = project.run(DIVIDE, inputs={"x": {"value": -(2**31)}, "by": {"value": -1}})
    cause = r"died of an integer .* \(0xc000009[45]\)" if sys.platform == "win32" else "killed by SIGFPE"
    assert re.search(f"{cause} while running the first request", outcome.expect(3).said("crash"))
    assert "last log lines" in outcome.said("crash")


@pytest.mark.parametrize("graph", [LOOP, pytest.param(POOL, marks=pytest.mark.slow)], ids=["loop", "pool"])
def test_a_request_that_never_ends_is_killed(project, graph):
    said = project.run(graph, run=SHORT).expect(3).said("hang")
    assert "running the first request" in said
    assert "run.request_timeout" in said


def test_a_load_that_never_ends_is_killed(project):
    said = project.run(FOLDED_POOL, run={"load_timeout": "4s"}, verify=False).expect(3).said("hang")
    assert "loading the model" in said
    assert "run.load_timeout" in said


@pytest.mark.parametrize("name", REJECTED)
def test_a_request_that_the_runtime_rejects_fails(project, name):
    graph, inputs = REJECTED[name]
    assert "the first request failed" in project.run(graph, inputs=inputs).expect(1).said("request_failed")


@pytest.mark.slow
@pytest.mark.parametrize("name", REJECTED)
def test_values_for_a_request_that_the_reference_rejects_are_not_a_pass(project, openvino, name):
    graph, inputs = REJECTED[name]
    outcome = project.run(graph, inputs=inputs, verify=True, **OPENVINO).expect(4)
    assert "the reference failed" in outcome.session["verify"]["reason"]


@pytest.mark.slow
def test_strings_that_abort_openvino_end_in_a_crash(project, openvino):
    outcome = project.run("(string[2] x) => (string[2] y) { y = Identity(x) }", **OPENVINO)
    assert "killed by SIG" in outcome.expect(3).said("crash")


@pytest.mark.slow
@pytest.mark.parametrize("graph", [LOOP, POOL], ids=["loop", "pool"])
def test_a_request_that_openvino_cannot_stop_is_killed(project, openvino, graph):
    assert "first request" in project.run(graph, run=SHORT, verify=False, **OPENVINO).expect(3).said("hang")


@pytest.mark.slow
@pytest.mark.parametrize(("switch", "code"), [("crash_after", "crash"), ("hang_after", "hang")])
def test_a_fault_in_the_timed_window_keeps_the_figures_so_far(project, faulty, switch, code):
    run = {"duration": "1m", "warmup": 0, "request_timeout": "1s"}
    outcome = project.run(SQUARE, run=run, **faulty(delay_us=10_000, **{switch: 100})).expect(3)
    assert "while measuring" in outcome.said(code)
    assert 0 < outcome.session["requests"] <= 100


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_ends_the_run_with_the_results_so_far(project, running, name, status):
    core, children = running(RELU, b'"tick"')
    core.send_signal(getattr(signal, name))
    outcome = finish(core).expect(status)
    assert outcome.result["verdict"] == "interrupted"
    assert outcome.session["requests"] > 0
    assert json.loads((project.folder / "out/result.json").read_bytes()) == outcome.result
    assert all(map(is_gone, children))


@posix
def test_ctrl_c_ends_a_request_that_cannot_be_stopped(running):
    core, children = running(POOL, b"running the first request", verify=False)
    core.send_signal(signal.SIGINT)
    assert finish(core).expect(130).session["latency_s"] is None
    assert all(map(is_gone, children))


@posix
@pytest.mark.slow
def test_ctrl_c_in_a_check_of_outputs_fails_no_request(project):
    graph = LOOP.replace("2147483647", "2000")
    session = {"model": project.model(graph), "concurrency": 16}
    config = project.config(run={"duration": "1h"}, soak={"interval": 0.05}, sessions={"s": session})
    for attempt in range(5):
        core = project.start("run", config, "--json", "--out", str(attempt))
        events = project.folder / str(attempt) / "events.jsonl"
        wait_for(lambda: events.exists() and b'"interval"' in events.read_bytes())  # noqa: B023
        core.send_signal(signal.SIGINT)
        assert not finish(core).expect(130).session["failures"]


def test_no_child_outlives_a_killed_core(project, running):
    core, children = running(FOLDED_POOL, b"loading the model", verify=False)
    core.kill()
    assert len(children) >= 2
    wait_for(lambda: all(map(is_gone, children)))
    assert json.loads((project.folder / "out/result.json").read_bytes())["verdict"] == "interrupted"
