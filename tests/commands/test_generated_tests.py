"""The generator of `builtin:operators`, the shrinker and the grouping of failures, in process."""

import numpy as np
import onnx
import pytest

from orchestra._optests import shrinking
from orchestra._optests.generated.operators import OPERATORS
from orchestra._optests.generated.suite import generate, places
from orchestra._optests.specimen import InvalidModelError, Specimen, contradiction
from orchestra._report.content.support import conditions
from orchestra._result.run import CaseResult
from orchestra._result.tests import SuiteFacts


def test_every_operator_gives_a_valid_test():
    assert len(OPERATORS) >= 100
    for name in OPERATORS:
        test = generate(name, 0, seed=1)
        assert test, name
        onnx.checker.check_model(test.specimen.proto, full_check=True)
        assert name in {node.op_type for node in test.specimen.proto.graph.node}


def test_a_seed_gives_the_same_tests_whatever_the_count_and_selection():
    def drawn(seed):
        specimen = generate("Resize", 3, seed).specimen
        return specimen.proto.SerializeToString(), specimen.inputs["x0"].tobytes()

    assert drawn(5) == drawn(5) != drawn(6)
    assert len(places(1000, ())) == 1000
    assert set(places(1000, ())) < set(places(None, ()))
    assert places(None, ["Top*"]) == [place for place in places(None, ()) if place[0] == "TopK"]


def test_overflow_and_nan_are_unspecified_and_large_integers_are_not():
    tests = [generate("Add", number, seed=0) for number in range(32)]
    unspecified = {tuple(test.id.partition("-")[0].split("/")[1:]) for test in tests if test.unspecified}
    assert {("uint8", "edges"), ("float", "nan")} <= unspecified
    assert unspecified.isdisjoint({("int64", "edges"), ("float", "plain"), ("float", "qdq")})


def test_a_wrong_answer_is_contradicted_by_the_second_reference():
    test = generate("Exp", 0, seed=0)
    assert not contradiction(test.specimen, test.expected)
    assert "contradicts" in contradiction(test.specimen, {"y0": test.expected["y0"] + 1})


def test_shrinking_keeps_only_the_node_and_the_value_at_fault():
    text = """<ir_version: 9, opset_import: ["": 17]> g (float[6,8] x) => (float[6,8] y) {
        a = Neg(x) b = Neg(a) c = LeakyRelu<alpha = 0.5>(b) d = Abs(c) y = Sqrt(d) }"""
    x = np.full((6, 8), 2, "f")
    x[5, 7] = -7

    def still_fails(specimen):
        yield from ()
        try:
            specimen.settle()
        except InvalidModelError:
            return False
        has_node = any(node.op_type == "LeakyRelu" for node in specimen.proto.graph.node)
        return has_node and any((abs(array) == 7).any() for array in specimen.inputs.values())

    def shrink():
        fewer = yield from shrinking.fewer_nodes(
            Specimen(onnx.parser.parse_model(text), {"x": x}), still_fails
        )
        return (yield from shrinking.simpler(fewer, still_fails))

    with pytest.raises(StopIteration) as finished:
        next(shrink())
    smallest = finished.value.value
    assert [(node.op_type, len(node.attribute)) for node in smallest.proto.graph.node] == [("LeakyRelu", 0)]
    assert [array.tolist() for array in smallest.inputs.values()] == [[[-7]]]


def test_failures_are_grouped_by_what_no_right_test_has():
    def case(element_type, *traits):
        return CaseResult(test=SuiteFacts(element_type=element_type, traits=list(traits)))

    right = [case("float", "mode=edge", "rank 2"), case("int32", "mode=edge", "rank 3")]
    wrong = [case("float", "mode=wrap", "rank 2"), case("int32", "mode=wrap"), case("int64", "mode=edge")]
    assert {when: len(own) for when, own in conditions(wrong, right).items()} == {
        "with mode=wrap": 2,
        "with int64": 1,
    }
