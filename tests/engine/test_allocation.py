import numpy as np
import pytest

from support import RELU, SQUARE

MIXED = """(float[N,4] x) => (float[1,4] fixed, float[N,4] sized, int64[2,M] found) {
    axes = Constant<value = int64[1] {0}>()
    fixed = ReduceSum(x, axes)
    sized = Relu(x)
    found = NonZero(sized)
}"""
NONZERO = "(float[4] x) => (int64[1,M] y) { y = NonZero(x) }"
KINDS = {
    "strings": "(string[3] x) => (string[3] y) { y = Identity(x) }",
    "to_strings": "(int64[3] x) => (string[3] y) { y = Cast<to = 8>(x) }",
    "sequence_out": "(float[3,2] x) => (seq(float[1,2]) y) { y = SplitToSequence(x) }",
    "sequence_in": "(seq(float[2]) x) => (float[M] y) { y = ConcatFromSequence<axis = 0>(x) }",
    "maps": """(float[2,3] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(x) }""",
    "scalar": "(float x) => (float y) { y = Neg(x) }",
    "optional_in": "(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }",
    "optional_out": "(float[2] x) => (optional(float[2]) y) { y = Optional(x) }",
    "bfloat16_in": "(bfloat16[4] x) => (float[4] y) { y = Cast<to = 1>(x) }",
    "bfloat16_out": "(float[4] x) => (bfloat16[4] y) { y = Cast<to = 16>(x) }",
    "empty": "(float[0,4] x) => (float[0,4] y) { y = Relu(x) }",
    "identity": "(float[2] x) => (float[2] y) { y = Identity(x) }",
    "weight_out": "(float[2] x) => (float[2] w, float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }",
    "booleans": "(bool[4] x) => (bool[4] y) { y = Not(x) }",
    "no_inputs": "() => (float[2] y) { y = Constant<value = float[2] {1, 2}>() }",
    "passed_through": "(float[2] x) => (float[2] x, float[2] y) { y = Neg(x) }",
}


def placed(tensors, *names):
    return [(tensors[name]["memory"], tensors[name]["preallocated"]) for name in names]


def check_mixed_outputs(run_together, memory, **keys):
    sessions = {"fixed": (MIXED, {"dims": {"N": 5}}), "rotating": (MIXED, {"dims": {"N": [1, 8, 64]}})}
    outcome = run_together(sessions, run={"requests": 60}, concurrency=2, memory="pinned", **keys).expect(0)
    fixed, rotating = outcome.case["sessions"].values()
    assert [fixed["tensors"][name]["shape"] for name in ("fixed", "sized")] == [[1, 4], [5, 4]]
    assert [shape["tensors"]["sized"]["shape"] for shape in rotating["by_shape"]] == [[1, 4], [8, 4], [64, 4]]
    for tensors in [fixed["tensors"], *(shape["tensors"] for shape in rotating["by_shape"])]:
        assert placed(tensors, "fixed", "sized") == [(memory, True)] * 2
        assert not tensors["found"]["preallocated"]
    assert sum(shape["requests"] for shape in rotating["by_shape"]) == 60
    for session in (fixed, rotating):
        assert (session["requests"], session["errors"], session["verify"]["verdict"]) == (60, 0, "pass")


def test_only_outputs_of_known_size_are_preallocated(run_together):
    check_mixed_outputs(run_together, "host")


@pytest.mark.slow
def test_only_outputs_of_known_size_are_preallocated_in_pinned_memory(run_together, openvino):
    check_mixed_outputs(run_together, "pinned", provider="openvino", device="CPU")


@pytest.mark.parametrize("public_only", ["", "1"], ids=["private_route", "public_route"])
def test_every_kind_of_value_runs_and_is_checked(run_together, monkeypatch, public_only):
    monkeypatch.setenv("ORCHESTRA_PUBLIC_API_ONLY", public_only)
    sessions = {name: (graph, {}) for name, graph in KINDS.items()}
    sessions["dynamic"] = NONZERO, {"run_config": {"disable_synchronize_execution_providers": "0"}}
    found = run_together(sessions, concurrency=2).expect(4).case["sessions"]
    figures = {name: (each["requests"], each["verify"]["verdict"]) for name, each in found.items()}
    assert figures == dict.fromkeys(sessions, (20, "pass")) | {"empty": (20, "inconclusive")}
    assert found["scalar"]["tensors"]["y"]["shape"] == []
    assert found["scalar"]["tensors"]["y"]["preallocated"]
    assert not found["strings"]["tensors"]["y"]["preallocated"]


def test_outputs_that_no_route_can_return_together_are_refused(project):
    graph = "(float[4] x) => (bfloat16[4] y, string[4] z) { y = Cast<to = 16>(x) z = Cast<to = 8>(x) }"
    assert 'bfloat16 output "y"' in project.run(graph).expect(2).said("unsupported_types")


def test_shapes_come_from_the_runtime_and_not_from_the_declaration(project, run_together):
    np.savez(project.folder / "three.npz", x=np.float32([1, 2, 3, 0]))
    np.savez(project.folder / "one.npz", x=np.float32([0, 0, 3, 0]))
    sessions = {
        "wrong": (NONZERO.replace("1,M", "1,1"), {"data": ["three.npz"]}),
        "right_at_first": (NONZERO.replace("1,M", "1,3"), {"data": ["three.npz", "one.npz"]}),
        "varying": (NONZERO, {"data": ["three.npz", "one.npz"]}),
        "shared_name": (
            "(float[N] x) => (float[N] y) { y = Unique(x) }",
            {"inputs": {"x": {"value": [1, 1, 2]}}},
        ),
        "unnamed": (RELU.replace("N", "?"), {"inputs": {"x": {"shape": [7, 4]}}}),
    }
    outcome = run_together(sessions).expect(0)
    found = outcome.case["sessions"]
    outputs = {name: session["tensors"]["y"] for name, session in found.items()}
    assert (outputs["wrong"]["shape"], outputs["wrong"]["preallocated"]) == ([1, 3], False)
    assert 'sessions.wrong: the output "y" is declared as [1, 1]' in outcome.said("declared_shape_wrong")
    assert (outputs["shared_name"]["shape"], outputs["shared_name"]["preallocated"]) == ([2], False)
    assert outputs["unnamed"]["shape"] == [7, 4]
    assert {(each["errors"], each["verify"]["verdict"]) for each in found.values()} == {(0, "pass")}


def test_transposed_and_big_endian_files_give_the_plain_answer(project, run_together):
    plain = np.arange(-4, 8, dtype=np.float32).reshape(3, 4)
    for name, array in {"transposed": np.asfortranarray(plain), "big": plain.astype(">f4")}.items():
        np.savez(project.folder / f"{name}.npz", x=array, y=np.maximum(plain, 0))
    outcome = run_together({name: (RELU, {"data": [f"{name}.npz"]}) for name in ("transposed", "big")})
    for session in outcome.expect(0).case["sessions"].values():
        assert session["verify"]["reference"] == "recorded outputs"
        assert session["verify"]["outputs"]["y"]["max_abs_error"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("public_only", ["", "1"], ids=["private_route", "public_route"])
@pytest.mark.parametrize("memory", ["host", "pinned", "device"])
def test_a_provider_gets_buffers_in_the_memory_asked_for(
    run_together, faulty, monkeypatch, memory, public_only
):
    monkeypatch.setenv("ORCHESTRA_PUBLIC_API_ONLY", public_only)
    dynamic = """(float[N] x) => (float[1,M] y) {
        found = NonZero(x)
        numbers = Cast<to = 1>(found)
        y = Mul(numbers, numbers) }"""
    sessions = {
        "static": (SQUARE, {"dims": {"N": 5}}),
        "empty": (SQUARE.replace("N", "0"), {}),
        "passed_through": ("(float[2] x) => (float[2] x, float[2] y) { y = Mul(x, x) }", {}),
        "weight_out": (KINDS["weight_out"].replace("Add", "Mul"), {}),
        "scalar": ("(float x) => (float y) { y = Mul(x, x) }", {}),
        "dynamic": (dynamic, {"dims": {"N": [2, 9]}, "cpu_nodes": "allow"}),
    }
    found = run_together(sessions, memory=memory, concurrency=2, **faulty()).expect(4).case["sessions"]
    assert placed(found["static"]["tensors"], "x", "y") == [(memory, True)] * 2
    assert found["static"]["copies_in_request"]  # In device memory, that is the output that is read back.
    assert placed(found["dynamic"]["tensors"], "y") == [("device" if memory == "device" else "host", False)]
    assert [shape["tensors"]["y"]["shape"] for shape in found["dynamic"]["by_shape"]] == [[1, 2], [1, 9]]
    assert found.pop("empty")["verify"]["verdict"] == "inconclusive"  # No element could be wrong.
    assert {session["verify"]["verdict"] for session in found.values()} == {"pass"}
