"""The generator of `builtin:operators`, the shrinker and the grouping of failures, in process."""

import itertools
import math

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


def first(operator, count, seed):
    return list(itertools.islice(generate(operator, seed), count))


def attributes(test):
    [node] = [node for node in test.specimen.proto.graph.node if node.name == test.specimen.proto.graph.name]
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def test_every_operator_gives_a_valid_test():
    assert len(OPERATORS) >= 100
    for name in OPERATORS:
        test = next(generate(name, seed=1))
        assert test, name
        onnx.checker.check_model(test.specimen.proto, full_check=True)
        assert name in {node.op_type for node in test.specimen.proto.graph.node}


def test_a_seed_gives_the_same_tests_whatever_the_count_and_selection():
    def drawn(seed):
        specimen = next(generate("Resize", seed, start=3)).specimen
        return specimen.proto.SerializeToString(), specimen.inputs["x0"].tobytes()

    assert drawn(5) == drawn(5) != drawn(6)
    assert drawn(5)[0] == first("Resize", 4, seed=5)[3].specimen.proto.SerializeToString()
    assert len(places(1000, ())) == 1000
    assert set(places(1000, ())) < set(places(None, ()))
    assert places(None, ["Top*"]) == [place for place in places(None, ()) if place[0] == "TopK"]


def test_every_form_of_an_index_is_tried_in_float():
    forms = set()
    for test in first("Gather", len(places(None, ["Gather"])), seed=3):
        if "/float/" in test.id and (index := test.specimen.tensors()["x1"]).size:
            forms.add((index.dtype, index.ndim, index.min() < 0, "x1" in test.specimen.inputs))
    assert len(forms) == 2 * 3 * 2 * 2


def test_a_window_past_the_end_is_judged_only_where_the_specification_drops_it():
    judged = set()
    for test in first("MaxPool", 64, seed=3):
        given, size = attributes(test), test.specimen.inputs["x0"].shape[2]
        stride, pads = given.get("strides", [1])[0], given.get("pads", [0, 0])
        span = (given["kernel_shape"][0] - 1) * given.get("dilations", [1])[0] + 1
        by_formula = math.ceil((size + pads[0] + pads[len(pads) // 2] - span) / stride) + 1
        if given.get("ceil_mode") and test.expected["y0"].shape[2] < by_formula and "nan" not in test.id:
            judged.add((test.specimen.proto.opset_import[0].version, not test.unspecified))
    assert judged == {(21, False), (22, True)}


def test_overflow_and_nan_are_unspecified_and_large_integers_are_not():
    tests = first("Add", 32, seed=0)
    unspecified = {tuple(test.id.partition("-")[0].split("/")[1:]) for test in tests if test.unspecified}
    assert {("uint8", "edges"), ("float", "nan")} <= unspecified
    assert unspecified.isdisjoint({("int64", "edges"), ("float", "plain"), ("float", "qdq")})


def test_a_wrong_answer_is_contradicted_by_the_second_reference():
    test = next(generate("Exp", seed=0))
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
