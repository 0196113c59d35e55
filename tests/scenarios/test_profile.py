import json

import pytest

from orchestra._stats.traces import summarise

LOOP = """(float[4] x) => (float[4] y) <int64 n = {3}, bool go = {1}> {
  y = Loop(n, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
    d = Identity(c)
    w = Sin(v)
  }>
}"""


@pytest.mark.slow
def test_profile_counts_only_its_own_requests_and_keeps_the_trace(project):
    outcome = project.run(LOOP, run={"requests": 7, "profile": True}, flags=["--out", "out"]).expect(0)
    profile = outcome.session["profile"]
    calls = {cost["operator"]: cost["calls"] / profile["requests"] for cost in profile["operators"]}
    assert (calls["Loop"], calls["Sin"], profile["cpu_nodes"]) == (1, 3, [])
    assert sum(cost["share"] for cost in profile["operators"]) == pytest.approx(1)
    assert outcome.session["requests"] == 7
    assert "enable_profiling" not in outcome.session["session_options"]
    assert json.loads((project.folder / "out" / profile["trace"]).read_text(encoding="utf-8"))
    assert "calls/request" in outcome.stderr


def test_session_can_opt_out(project):
    outcome = project.run(run={"requests": 5, "profile": True}, profile=False).expect(0)
    assert outcome.session["profile"] is None


@pytest.mark.slow
def test_nodes_left_on_the_cpu_are_named(project, faulty):
    graph = "(float[N,2] x) => (float[N,2] y) { s = Mul(x, x) [wave] y = Sin(s) }"
    profile = project.run(graph, profile=True, **faulty()).expect(0).session["profile"]
    assert [(node["name"], node["operator"]) for node in profile["cpu_nodes"]] == [("wave", "Sin")]
    assert len({cost["provider"] for cost in profile["operators"]}) == 2


def test_time_in_a_subgraph_counts_once():
    def node(operator, start, length):
        fixed = {"cat": "Node", "tid": 1, "name": f"{operator}_kernel_time"}
        return fixed | {"ts": start, "dur": length, "args": {"op_name": operator, "provider": "P"}}

    runs = [{"name": "model_run", "ts": start} for start in (0, 100)]
    events = [*runs, node("Sin", 1, 90), node("Sin", 110, 30), node("Sin", 150, 45), node("Loop", 100, 100)]
    costs = summarise(events, "trace.json", 1, "P").operators
    assert [(cost.operator, cost.share, cost.calls) for cost in costs] == [
        ("Sin", 0.75, 2),
        ("Loop", 0.25, 1),
    ]
