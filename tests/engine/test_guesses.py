import pytest

"""A model is never failed for inputs that Orchestra guessed."""

# Orchestra has no rule for Shrink, so only the reference can tell what size these take.
ROWS = (
    """(float[1,width] x) => (float[?,?] y) <int64[2] rows = {%s}> { s = Shrink(x) y = Reshape(s, rows) }"""
)


def test_a_rejected_guess_is_replaced_and_the_choice_is_printed(project):
    done = project.run(ROWS % "-1, 37").expect(0)
    assert done.session["tensors"]["x"]["shape"] == [1, 37]
    assert "width = 37 (found by trial" in done.said("assumed_input")
    assert "width = 37\n" in project.orchestra("init", "model.onnx").expect(0).stdout


def test_when_no_guess_fits_the_refusal_names_the_key(project):
    done = project.run(ROWS % "1009, 1013").expect(2)
    assert "Set dims.width (guessed 224)" in done.said("guess_rejected")


@pytest.mark.slow
def test_rejected_values_of_a_fixed_shape_are_refused_unless_the_user_gave_them(project):
    graph = (
        """(int64[64] picks) => (float[64] y) <float[3] t = {1,2,3}> { i = Abs(picks) y = Gather(t, i) }"""
    )
    assert "inputs.picks.value" in project.run(graph).expect(2).said("guess_rejected")
    project.run(graph, inputs={"picks": {"value": 7}}).expect(1)


def test_an_unregistered_operator_suggests_custom_ops(project):
    done = project.run("(float[2] x) => (float[2] y) { y = com.microsoft.Unheard(x) }").expect(1)
    assert "set custom_ops" in done.said("load_failed")


def test_rejected_text_is_refused(project):
    graph = """(string[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"""
    assert "inputs.x.value" in project.run(graph).expect(2).said("guess_rejected")
