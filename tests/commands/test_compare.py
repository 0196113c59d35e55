import json
import platform
import signal
import sys
import time

import anyio
import pytest

import orchestra
from orchestra._commands.command import Request, run_here
from orchestra._commands.compare import rounds
from orchestra._config import loading
from support import SQUARE

HEAVY = """(float[64,64] x) => (float[64,64] y) {
    a = MatMul(x, x)  b = Sin(a)  c = MatMul(b, x)  d = Sin(c)  y = Softmax(d)
}"""
LIGHT = "(float[64,64] x) => (float[64,64] y) { y = Relu(x) }"
ONE_ROUND = ("--max-duration", "1ms")


def test_a_far_slower_side_fails_and_the_result_is_stored(project):
    a, b = project.model(LIGHT), project.model(HEAVY, "heavy.onnx")
    flags = ("--set", "threads=1", "--duration", "40ms", "--out", "out", "--json")
    outcome = project.orchestra("compare", a, b, *flags).expect(1)
    comparison = outcome.result["comparison"]
    (session,) = comparison["sessions"]
    assert 1.05 < session["interval"][0] < session["ratio"] < session["interval"][1]
    assert len(session["round_ratios"]) == comparison["rounds"] >= 4
    assert [case["sessions"]["model"]["verify"]["verdict"] for case in outcome.result["cases"]] == [
        "pass"
    ] * 2
    assert orchestra.read_result(project.folder / "out").comparison.sessions[0].ratio == session["ratio"]
    assert "more than the 5% allowed" in project.orchestra("report", "out").expect(0).stdout


@pytest.mark.slow
def test_unlike_work_or_a_session_with_no_partner_is_never_a_pass(project):
    big, small = project.model(HEAVY, "heavy.onnx"), project.model()
    for name, model in (("big", big), ("small", small)):
        config = loading.load(project.folder / model, [(("run", "requests"), 200), (("threads",), 1)])
        orchestra.run(config, out=project.folder / name)
    flags = ("--max-slowdown", "900%", "--json")
    assert "input shape" in project.orchestra("compare", "big", "small", *flags).expect(4).said(
        "workload_differs"
    )

    stored = json.loads((project.folder / "small/result.json").read_bytes())
    sessions = stored["cases"][0]["sessions"]
    sessions["extra"] = sessions["model"]
    (project.folder / "two.json").write_text(json.dumps(stored), encoding="utf-8")
    outcome = project.orchestra("compare", "two.json", "small", *flags).expect(4)
    assert outcome.result["comparison"]["sessions"][0]["verdict"] == "pass"
    assert '"extra"' in outcome.said("unmatched_session")


@pytest.mark.slow
def test_what_was_not_as_asked_is_said(project):
    model = project.model()
    a = project.config("a.toml", run={"duration": "1h"}, sessions={"old": {"model": model}})
    absent = {"provider": "cuda", "if_missing": [{"provider": "cpu"}]}
    b = project.config("b.toml", sessions={"new": {"model": model, "concurrency": 2, **absent}})
    outcome = project.orchestra("compare", a, b, *ONE_ROUND, "--requests", 30, "--json").expect(4)
    assert "different work" in outcome.result["comparison"]["sessions"][0]["reason"]
    assert outcome.session["requests"] == 30
    assert "A (a.toml): run.duration is not used" in outcome.said("not_used")
    assert "lanes is 1 for A and 2 for B" in outcome.said("workload_differs")
    if outcome.result["cases"][1]["sessions"]["new"]["provider"] == "cpu":
        assert "B (b.toml)" in outcome.said("stand_in")


@pytest.mark.slow
def test_a_side_with_wrong_outputs_fails_whatever_its_speed(project):
    good = {"model": project.model(SQUARE)}
    wrong = {"model": project.model(SQUARE.replace("Mul", "Add"), "add.onnx"), "verify": {"against": "t"}}
    a = project.config("a.toml", sessions={"s": good})
    b = project.config("b.toml", sessions={"s": wrong, "t": good})
    outcome = project.orchestra("compare", a, b, "--max-slowdown", "900%", "--json").expect(1)
    (session,) = outcome.result["comparison"]["sessions"]
    assert (session["verdict"], session["ratio"]) == ("fail", None)
    assert "B (b.toml)" in outcome.said("output_differs")
    assert '"t"' in outcome.said("unmatched_session")


@pytest.mark.slow
def test_a_stored_run_is_compared_with_another_or_with_a_live_side(project):
    model = project.model()
    project.orchestra("run", model, "--requests", 500, "--out", "old").expect(0)
    stored = json.loads((project.folder / "old/result.json").read_text(encoding="utf-8"))
    stored["host"]["cpu"] = "another"
    stored["cases"][0]["sessions"]["model"]["versions"]["onnxruntime"] = "0.1"
    (project.folder / "other.json").write_text(json.dumps(stored), encoding="utf-8")

    outcome = project.orchestra("compare", "old", "other.json", "--max-slowdown", "900%", "--json").expect(0)
    assert outcome.result["comparison"]["sessions"][0]["ratio"] == 1
    assert "another for B" in outcome.said("host_differs")
    assert "0.1 for B" in outcome.said("version_differs")
    assert "between processes" in outcome.said("stored_run")

    mixed = project.orchestra("compare", "old", model, *ONE_ROUND, "--json").expect(4).result["comparison"]
    assert (mixed["stored"], len(mixed["sessions"][0]["round_ratios"])) == (["A"], 1)
    assert "too few rounds" in mixed["sessions"][0]["reason"]


@pytest.mark.parametrize(
    ("tables", "keys", "reason"),
    [
        ({"soak": {}, "run": {"duration": "1m"}}, {}, "[soak]"),
        ({"matrix": {"threads": [1, 2]}}, {}, "[matrix]"),
        ({}, {"rate": "search", "require": ["p99 < 1s"]}, "fixed load"),
    ],
)
def test_what_is_not_one_steady_case_is_refused(project, tables, keys, reason):
    model = project.model()
    config = project.config(sessions={"s": {"model": model, **keys}}, **tables)
    assert reason in project.orchestra("compare", model, config, "--json").expect(2).said("not_comparable")
    assert not (project.folder / "orchestra-runs").exists()


def test_a_slowdown_with_no_percent_sign_is_refused(project):
    assert "5%" in project.orchestra("compare", "a", "b", "--max-slowdown", "0.05").expect(2).stderr


@pytest.mark.slow
def test_a_refusal_names_its_side(project):
    (project.folder / "bad.onnx").write_bytes(b"not a model")
    outcome = project.orchestra("compare", project.model(), "bad.onnx").expect(2)
    assert "B (bad.onnx)" in outcome.stderr
    assert not (project.folder / "orchestra-runs").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.slow
def test_ctrl_c_keeps_the_rounds_so_far(project):
    model, events = project.model(), project.folder / "out/events.jsonl"
    with project.start("compare", model, model, "--max-slowdown", "0%", "--out", "out", "--json") as process:
        while process.poll() is None and not (events.exists() and b'"round"' in events.read_bytes()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["verdict"]) == (130, "interrupted")
    assert result["comparison"]["sessions"][0]["round_ratios"]
    assert orchestra.read_result(project.folder / "out").comparison.rounds >= 1


@pytest.mark.slow
def test_sides_that_do_not_both_fit_are_loaded_one_at_a_time(project, monkeypatch):
    monkeypatch.setattr(rounds, "_MEMORY_MARGIN", 2**40)
    paths = [project.folder / name for name in (project.model(LIGHT), project.model(HEAVY, "heavy.onnx"))]
    a, b = (loading.load(path, [(("threads",), 1)]) for path in paths)
    monkeypatch.chdir(project.folder)
    command = rounds.Compare(max_slowdown=0.05, max_duration_s=100, round_s=0.03)
    comparison = anyio.run(run_here, command, Request((a, b))).comparison
    assert (comparison.loaded_together, comparison.sessions[0].verdict) == (False, "fail")


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 traps this division")
@pytest.mark.slow
def test_a_side_that_crashes_is_named(project):
    graph = "(int32[1] x, int32[1] d) => (int32[1] y) { y = Div(x, d) }"
    inputs = {"x": {"value": -(2**31)}, "d": {"value": -1}}
    session = {"model": project.model(graph, "div.onnx"), "inputs": inputs, "verify": False}
    outcome = project.orchestra("compare", project.model(), project.config(sessions={"s": session}), "--json")
    assert "B (config.toml)" in outcome.expect(3).said("crash")
