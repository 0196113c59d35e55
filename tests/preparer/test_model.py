import numpy as np
import onnx
import onnxruntime
import pytest

from orchestra._base.findings import RefusedError
from orchestra._graph.model import read_model
from orchestra._models.sources import fetch

WEIGHTED = "g (float[N,4] x, float[4] w) => (float[N,4] y) <float[4] w = {1,2,3,4}> { y = Mul(x, w) }"


def refused(call, *args):
    with pytest.raises(RefusedError) as caught:
        call(*args)
    (finding,) = caught.value.findings
    assert finding.key == "model"
    return finding


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "model_empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "model_lfs_pointer"),
        (b"<!DOCTYPE html><html>", "model_not_onnx"),
    ],
)
def test_each_bad_file_has_its_own_message(tmp_path, content, code):
    (tmp_path / "m.onnx").write_bytes(content)
    assert refused(read_model, tmp_path / "m.onnx").code == code


def test_missing_file_and_folder_name_the_model_nearby(relu, tmp_path):
    assert "model0.onnx" in refused(read_model, tmp_path / "modle0.onnx").hint
    assert refused(read_model, tmp_path).code == "model_is_folder"


def test_cut_file_is_called_truncated(relu, tmp_path):
    content = relu.files[0].read_bytes()
    for size in range(1, relu.proto.graph.ByteSize() + 5):
        (tmp_path / "cut.onnx").write_bytes(content[:size])
        assert refused(read_model, tmp_path / "cut.onnx").code == "model_truncated"


def test_weights_listed_as_inputs_are_left_out(model_of):
    assert [(t.name, t.shape) for t in model_of(WEIGHTED).info.inputs] == [("x", ("N", 4))]


def test_external_weights_are_checked_but_not_loaded(model_of, tmp_path):
    proto, path, weights = model_of(WEIGHTED).proto, tmp_path / "e.onnx", tmp_path / "w.bin"
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones(4, "float32"), "w"))
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    model = read_model(path)
    assert model.files == (path, weights)
    assert not model.proto.graph.initializer[0].raw_data
    weights.write_bytes(b"123")
    assert refused(read_model, path).code == "weights_truncated"
    weights.unlink()
    assert refused(read_model, path).code == "weights_missing"


def test_ort_format_is_read_through_a_session(relu, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(relu.info.path, options, providers=["CPUExecutionProvider"])
    model = read_model(tmp_path / "m.ort")
    assert model.proto is None
    assert model.info.inputs == relu.info.inputs


def test_context_binary_is_absolute(model_of, tmp_path):
    node = 'com.microsoft.EPContext<embed_mode=0, ep_cache_context="c.bin", source="S">(x)'
    (context,) = model_of(f"g (float[1] x) => (float[1] y) {{ y = {node} }}").info.contexts
    assert (context.source, context.binary) == ("S", str(tmp_path / "c.bin"))


def test_precision_and_randomness_come_from_the_graph(model_of, relu):
    model = model_of("g (float16[1] x) => (float16[1] y) { y = RandomNormalLike(x) }")
    assert (model.precision, model.random_ops) == ("fp16", ("RandomNormalLike",))
    assert (relu.precision, relu.random_ops) == ("fp32", ())


def test_bad_sources_say_what_to_write():
    assert '"resnet"' in refused(fetch, "builtin:resnt").hint
    assert "hf:OWNER/REPO/PATH" in refused(fetch, "hf:owner/model.onnx").hint


def test_offline_hub_is_explained(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "cannot be reached" in refused(fetch, "hf:owner/repo/model.onnx").message
