"""What only Windows has: Intel's NPU compiler, and Windows ML's catalogue."""

import os

import pytest

from artefacts import WINE, on_windows

pytestmark = on_windows

SPLIT = """(float[1,4,8,8] x) => (float[1,4] y) {
    a = Relu(x) b = Tanh(a) [det] c = Det(b) d = Sigmoid(c) y = Tanh(d) }"""


def from_the_rig(variable):
    return os.environ.get(variable) or pytest.skip(f"`make test-windows` sets {variable}")


@pytest.mark.parametrize(
    ("variable", "dims"),
    [
        ("REAL_CNN", "{batch = 1, height = 64, width = 64}"),
        ("REAL_TRANSFORMER", "{batch_size = 1, sequence_length = 16}"),
    ],
    ids=["cnn", "transformer"],
)
def test_intels_compiler_takes_a_real_model_whole(project, variable, dims):
    flags = ("--for", "openvino:4000", "--set", f"dims={dims}", "--json")
    session = project.orchestra("targets", from_the_rig(variable), *flags, timeout=900).expect(0).session
    assert (session["work_share"], session["partitions"], session["left_on_cpu"]) == (1, 1, [])
    assert sum(session["nodes"].values()) > 40 and session["compile"]["size_bytes"] > 10e6


def test_intels_compiler_splits_a_model(project):
    flags = ("--for", "openvino:5010", "--json")
    session = project.orchestra("targets", project.model(SPLIT), *flags, timeout=900).expect(0).session
    assert (session["partitions"], sum(session["nodes"].values())) == (2, 5)
    assert [left["node"] for left in session["left_on_cpu"]] == ["det"]


def test_the_real_windows_ml_is_asked_and_says_why_it_cannot_answer(project):
    if not WINE:
        pytest.skip("what the catalogue offers depends on the machine")
    outcome = project.run(command="plan", provider="qnn", python=from_the_rig("WINDOWS_ML_PYTHON"))
    said = outcome.expect(2).said("absent")  # Wine lacks some of the system's libraries that it links to.
    assert "Windows ML's catalogue cannot be read" in said and "MachineLearning.dll" in said
