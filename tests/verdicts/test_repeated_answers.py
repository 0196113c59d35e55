"""A provider that repeats its first answer fails, though the user gives one set of inputs."""

import numpy as np
import onnx
import pytest

from orchestra._data.convert import write_data_set

pytestmark = pytest.mark.slow


def test_it_fails_on_a_single_prompt(project, build, faulty):
    graph = """(int64[1,n] input_ids, float[1,1,past,64] past_key)
        => (float[1,n,64] logits, float[1,1,total,64] present_key) {
        e = Gather(table, input_ids) k = Unsqueeze(e, one) present_key = Concat<axis = 2>(past_key, k)
        logits = Mul(e, e) }"""
    model = build(graph, table=np.random.default_rng(0).standard_normal((64, 64)).astype("f"), one=[1])
    keys = {"model": str(model), "cpu_nodes": "allow", "generate": {"prompt": [5, 6, 7], "new_tokens": 1}}
    project.run(command="verify", **keys, **faulty()).expect(0)
    stale = project.run(command="verify", **keys, **faulty(stale=1)).expect(1)
    assert "other inputs" in stale.said("output_differs")


def test_it_fails_an_onnx_test_with_one_data_set(project, build, faulty):
    proto = onnx.load(build("(float[1,64] x) => (float[1,64] y) { y = Mul(x, x) }"))
    folder, x = project.folder / "cases" / "square", np.linspace(0, 1, 64, dtype="f")[None]
    write_data_set(folder / "test_data_set_0", proto, {"x": x}, {"y": x * x})
    onnx.save(proto, folder / "model.onnx")
    flags = ["--json", "--provider", "generic", "--set", f"library={faulty()['library']}"]
    project.orchestra("verify", "cases", *flags).expect(0)
    stale = project.orchestra("verify", "cases", *flags, "--set", "raw_options.stale=1").expect(1)
    assert stale.case["outcome"] == "differs"
