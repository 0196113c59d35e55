"""The share of the work, from assignments written as the runtime gives them."""

import pytest

from orchestra._base.catalogue import verdict_of
from orchestra._graph.model import read_model
from orchestra._judge.placement import format_share, judge_placement
from orchestra._placement import work
from orchestra._placement.division import divide
from orchestra._result.session import SessionResult
from orchestra.plugin import CPU_PROVIDER, Node
from support import write_model

NPU = "NpuExecutionProvider"
HEAVY_MIDDLE = """(float[N,64] x, float[64,64] w) => (float[N,64] y) {
    [a] a = Relu(x) [b] b = Neg(a) [c] c = Abs(b) [product] d = MatMul(c, w) [e] y = Tanh(d) }"""
TWO_PRODUCTS = """(float[8,64] x, float[64,64] v, float[64,1] w) => (float[8,1] y) {
    h = MatMul(x, v) y = MatMul(h, w) }"""


@pytest.fixture
def model(tmp_path):
    return lambda graph: read_model(write_model(tmp_path / "m.onnx", graph))


def entry(provider, *nodes):
    pairs = (node.rpartition(":") for node in nodes)
    return tuple(Node(name=name, operator=operator, provider=provider) for name, _, operator in pairs)


def judged(division, cpu_nodes):
    session = SessionResult(chain=[{"name": NPU}], nodes={NPU: 1, CPU_PROVIDER: 1}, cpu_operators={"Op": 1})
    findings = judge_placement(session, cpu_nodes, division)
    return findings, verdict_of(findings)


@pytest.mark.parametrize("name", ["product", "", "product/MatMulAddFusion", "renamed"])
def test_one_heavy_node_outweighs_many_light_ones_whatever_it_is_called(model, name):
    assignment = (
        entry(NPU, "e:Tanh"),
        entry(CPU_PROVIDER, f"{name}:Gemm"),
        entry(NPU, "a:Relu", "b:Neg", "c:Abs"),
    )
    division = divide(model(HEAVY_MIDDLE), {"x": (8, 64), "w": (64, 64)}, assignment, NPU)
    assert division.provider.least == division.provider.most == pytest.approx(4 / 68)
    assert division.partitions == 2
    assert [list(turn.operators) for turn in division.running_order] == [
        ["Relu", "Neg", "Abs"],
        ["MatMul"],
        ["Tanh"],
    ]
    verdicts = {limit: judged(division, limit)[1] for limit in ("auto", "forbid", "94%", "95%", "allow")}
    assert verdicts == {"auto": "fail", "forbid": "fail", "94%": "fail", "95%": "pass", "allow": "pass"}
    assert judged(division, "allow")[0][0].severity == "warning"


def test_neighbouring_kernels_make_one_partition(model):
    own = (entry(NPU, node) for node in ("a:Relu", "b:Neg", "product:MatMul", "e:Tanh"))
    division = divide(
        model(HEAVY_MIDDLE), {"x": (8, 64)} | {"w": (64, 64)}, (*own, entry(CPU_PROVIDER, "c:Abs")), NPU
    )
    assert (division.partitions, judged(division, "auto")[1]) == (2, "pass")


def test_nodes_that_cannot_be_told_apart_are_inconclusive_if_it_matters(model):
    division = divide(model(TWO_PRODUCTS), {}, (entry(NPU, "MatMul"), entry(CPU_PROVIDER, "MatMul")), NPU)
    assert (division.provider.least, division.provider.most) == pytest.approx((1 / 65, 64 / 65))
    (finding,), verdict = judged(division, "auto")
    assert verdict == "inconclusive" and "between 2% and 98%" in finding.message
    assert (judged(division, "99%")[1], judged(division, "1%")[1]) == ("pass", "fail")


def test_a_compiled_partition_holds_whatever_is_not_on_the_cpu(model):
    assignment = entry(NPU, f"{NPU}_graph_0:graph"), entry(CPU_PROVIDER, "e:Tanh")
    division = divide(model(HEAVY_MIDDLE), {"x": (8, 64), "w": (64, 64)}, assignment, NPU)
    assert (division.provider.estimate, division.partitions) == (pytest.approx(67 / 68), 1)


def test_a_node_that_the_runtime_expands_is_still_placed(model):
    graph = "(float[4] x) => (float[4] y) { a = Erf(x) b = HardSwish(a) y = Erf(b) }"
    assignment = entry(CPU_PROVIDER, "Erf"), entry(CPU_PROVIDER, "Erf"), entry(NPU, "HardSigmoid", "Mul")
    division = divide(model(graph), {}, assignment, NPU)
    assert [list(turn.operators) for turn in division.running_order] == [["Erf"], ["HardSwish"], ["Erf"]]


def test_work_is_multiply_adds_and_none_for_what_is_done_once(model):
    graph = """(float[1,2,8,8] x) => (float[1,1,7,7] y) <float[1,2,2,2] w = {1,2,3,4,5,6,7,8}> {
        v = Neg(w) c = Conv(x, v) y = Relu(c) }"""
    assert [step.work for step in work.steps(model(graph).proto, {"x": (1, 2, 8, 8)})] == [0, 49 * 8, 49]


def test_sizes_are_followed_past_an_operator_that_onnx_does_not_know(model):
    graph = """(float[N,2] x) => (float[N,3] y) <float[2,3] w = {1,2,3,4,5,6}> {
        g = com.microsoft.Gelu(x) y = MatMul(g, w) }"""
    assert [step.work for step in work.steps(model(graph).proto, {"x": (10, 2)})] == [20, 60]


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert list(map(format_share, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "<1%", "50%", ">99%", "100%"]


@pytest.mark.parametrize("value", [5, "5", "101%", "-1%", "half"])
def test_a_limit_that_is_no_percentage_is_refused(project, value):
    assert '"0%" to "100%"' in project.run(cpu_nodes=value).expect(2).stdout.replace('\\"', '"')


def test_the_runtimes_own_quantisers_hide_no_shape(model):
    graph = """(float[8,4] x, float[4,4] w, float s, uint16 z) => (float[?,4] y)
        <int64[2] twice = {{2, 1}}> {{ q = {0}QuantizeLinear(x, s, z) d = {0}DequantizeLinear(q, s, z)
        t = Tile(d, twice) y = MatMul(t, w) }}"""
    standard, own = (work.steps(model(graph.format(domain)).proto, {}) for domain in ("", "com.microsoft."))
    assert own[-1].work == standard[-1].work == 16 * 4 * 4
