from pathlib import Path

import numpy as np
import onnx
import pytest

from support import SQUARE

GELU = """(float[4,64] x) => (float[4,64] y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    a = Neg(x)  b = Add(a, a)  c = Add(b, a)
    d = Div(c, root)  e = Erf(d)  f = Add(e, one)  g = Mul(c, f)  gelu = Mul(g, half)
    h = Neg(gelu)  y = Neg(h) }"""
APPROXIMATED = {
    "session_config": {"optimization.enable_gelu_approximation": "1"},
    "verify": {"rtol": 0.0, "atol": 2e-5},
}
CRASHING_PLUGIN = """
import contextlib, os
from orchestra.plugin import ProviderInfo, SessionResources, hookimpl

@hookimpl
def orchestra_describe_provider():
    return ProviderInfo(runtime_name="CPUExecutionProvider", summary="Dies of many outputs")

@hookimpl
@contextlib.contextmanager
def orchestra_open_session(plan):
    if len(plan.model.outputs) > 5:
        os._exit(9)
    yield SessionResources()
"""


def locate(project, graph=None, **session):
    outcome = project.run(graph, command="verify", flags=["--locate"], **session).expect(1)
    return outcome, outcome.session["verify"]["location"]


def saved_case(outcome, found):
    return Path(outcome.result["folder"], found["folder"])


def check_fails_alone(project, outcome, found, **session):
    """As its recipient would run it: on the CPU it passes, and on the provider it does not."""
    folder = saved_case(outcome, found)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    case = {"model": str(folder / "model.onnx"), "data": [str(folder / "test_data_set_0")]}
    assert found["fails_alone"]
    project.run(command="verify", **case).expect(0)
    assert project.run(command="verify", **case, **session).expect(1).said("output_differs")


def chain(source, target, count):
    names = [source, *(f"{target}{index}" for index in range(count - 1)), target]
    operators = ["Add({}, k)", "Neg({})", "Sub({}, k)", "LeakyRelu<alpha=0.95>({})"]
    return "\n".join(f"{names[i + 1]} = {operators[i % 4].format(names[i])}" for i in range(count))


def test_right_outputs_leave_nothing_to_locate(project):
    outcome = project.run(command="verify", flags=["--locate"]).expect(0)
    assert outcome.said("nothing_to_locate")
    assert outcome.session["verify"]["location"] is None


@pytest.mark.slow
def test_wrong_recorded_outputs_are_not_blamed_on_a_node(project):
    x = np.ones((1, 2), "float32")
    np.savez(project.folder / "d.npz", x=x, y=x * 3)
    outcome, found = locate(project, SQUARE, data=["d.npz"])
    assert (found["node"], found["folder"]) == (None, None)
    assert "agrees with the CPU provider" in outcome.said("not_located")


@pytest.mark.slow
def test_a_fusion_that_exposing_prevents_is_said_to_vanish_and_is_cut_out_whole(project):
    outcome, found = locate(project, GELU, **APPROXIMATED)
    assert outcome.said("fault_vanishes")
    assert (found["node"], found["cause"], found["fails_alone"]) == ("gelu", "combination", True)
    assert found["operators"] == ["Div", "Erf", "Add", "Mul", "Mul"]


@pytest.mark.slow
def test_the_search_outlives_a_provider_that_dies_of_a_probe(project, tmp_path, monkeypatch):
    info = tmp_path / "site" / "frail-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: frail\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text("[orchestra.providers]\nfrail = frail\n", encoding="utf-8")
    (info.parent / "frail.py").write_text(CRASHING_PLUGIN, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    outcome, found = locate(project, GELU, provider="frail", **APPROXIMATED)
    assert "exited with status 9" in outcome.said("probe_crashed")
    assert (found["node"], found["fails_alone"], found["vanishes_when_exposed"]) == ("gelu", True, False)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"reshape_input": {"x": [2, 1, 4, 4]}}])
def test_the_resize_that_openvino_gets_wrong_is_found_among_sixty_nodes(project, openvino, options):
    graph = f"""(float[N,1,4,4] x) => (float[N,1,8,8] y)
        <float k = {{0.01}}, float[4] scales = {{1,1,2,2}}> {{
        {chain("x", "a", 33)}
        [culprit] b = Resize<mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1>(a, "", scales)
        {chain("b", "y", 26)} }}"""
    provider = {"provider": "openvino", "device": "CPU"}
    outcome, found = locate(project, graph, options=options, **provider)
    assert (found["node"], found["index"], found["cause"]) == ("culprit", 33, "node")
    assert (found["operators"], found["also_wrong"]) == (["Resize"], [])
    check_fails_alone(project, outcome, found, **provider)


@pytest.mark.slow
def test_a_corrupt_node_is_saved_with_only_its_own_external_weights(project, faulty):
    graph = """(float[N,2] x) => (float[N,2] y) <float[2] k = {1,2}, float[2] w = {3,4}> {
        y = Add(c, k)  a = Add(x, k)  b = Mul(a, w)  c = Neg(b) }"""
    path = project.folder / project.model(graph)
    proto = onnx.load(path)
    for weight in proto.graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name))
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    outcome, found = locate(project, model=path.name, cpu_nodes="allow", **faulty(corrupt_value=1))
    assert (found["node"], found["index"], found["operators"]) == ("b", 2, ["Mul"])
    assert np.fromfile(saved_case(outcome, found) / "weights.bin", "float32").tolist() == [3, 4]
    (project.folder / "w.bin").unlink()
    check_fails_alone(project, outcome, found, **faulty(corrupt_value=1))


@pytest.mark.slow
def test_a_subgraph_is_saved_with_what_it_takes_from_outside(project, faulty):
    graph = """(float[N,2] x, bool flag) => (float[N,2] y) {
        a = Neg(x)  b = Exp(x)
        c = If(flag) <then_branch = t () => (float[N,2] p) { p = Mul(a, b) },
                      else_branch = e () => (float[N,2] q) { q = Sub(a, b) }>
        d = Mul(a, a)  y = Add(c, d) }"""
    outcome, found = locate(
        project, graph, inputs={"flag": {"value": True}}, cpu_nodes="allow", **faulty(corrupt_value=1)
    )
    assert (found["operators"], found["also_wrong"]) == (["If"], ['Mul "d"'])
    saved = onnx.load(saved_case(outcome, found) / "model.onnx")
    assert {value.name for value in saved.graph.input} == {"flag", "a", "b"}
    check_fails_alone(project, outcome, found, **faulty(corrupt_value=1))


@pytest.mark.slow
def test_a_wrong_node_that_spoils_nothing_is_passed_over(project, faulty):
    graph = """(float[N,2] x) => (float[N,2] y) {
        harmless = Mul(x, x)  zero = Sub(harmless, harmless)  a = Add(x, zero)  y = Mul(a, a) }"""
    _, found = locate(project, graph, optimization="none", cpu_nodes="allow", **faulty(corrupt_value=1))
    assert (found["node"], found["also_wrong"]) == ("y", ['Mul "harmless"'])


@pytest.mark.slow
def test_a_node_that_only_amplifies_is_not_called_wrong(project, faulty):
    graph = """(float[N,2] x) => (float[N,2] y) <float k = {100}, float ten = {10000}> {
        a = Add(x, k)  b = Mul(a, a)  c = Sub(b, ten)  y = Sin(c) }"""
    outcome, found = locate(
        project, graph, inputs={"x": {"value": 0.001}}, cpu_nodes="allow", **faulty(corrupt_value=0.5)
    )
    assert (found["node"], found["cause"], found["operators"]) == ("c", "amplified", ["Mul", "Sub"])
    assert "amplifies" in outcome.said("node_located")
