import onnxruntime
import pytest

from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import read_model
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.values import expected_outputs, make_feed
from orchestra._models.sources import fetch

pytestmark = pytest.mark.slow


def run_unconfigured(source):
    model = read_model(fetch(source))
    plan = plan_inputs(model, SessionConfig(model=source))
    feed = make_feed(model, plan, 0, 0)
    session = onnxruntime.InferenceSession(model.info.path, providers=["CPUExecutionProvider"])
    return model, [finding.message for finding in plan.assumptions], feed, session.run(None, feed)[0]


@pytest.mark.parametrize(("name", "precision"), [("model", "fp32"), ("model_quantized", "quantised")])
def test_minilm_gets_valid_tokens_and_a_mask(name, precision):
    model, lines, _, output = run_unconfigured(f"hf:Xenova/all-MiniLM-L6-v2/onnx/{name}.onnx")
    assert (model.precision, output.shape) == (precision, (1, 128, 384))
    assert "input_ids: random integers in 0..30521 (rows of the table that it indexes)" in lines
    assert "attention_mask: all 1 (a mask)" in lines
    with pytest.raises(RefusedError, match="512"):
        plan_inputs(model, SessionConfig(model="m", dims={"sequence_length": 513}))


def test_piper_makes_thousands_of_samples():
    source = "hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, lines, feed, output = run_unconfigured(source)
    assert feed["input_lengths"].tolist() == [128]
    assert "scales: all 1 (a scale)" in lines
    assert not any("by its name" in line for line in lines)
    assert model.random_ops == ("RandomNormalLike",)
    assert output.size > 10_000


def test_every_onnx_test_case_is_read(onnx_test_data):
    paths, refused = sorted(onnx_test_data.rglob("model.onnx")), []
    for path in paths:
        try:
            model = read_model(path)
            plan = plan_inputs(model, SessionConfig(model="m", data=[str(path.parent)]))
            assert len(make_feed(model, plan, 0, 0)) == len(model.info.inputs)
            assert len(expected_outputs(model, plan, 0)) == len(model.info.outputs)
        except RefusedError as error:
            refused.append(str(error))
    assert paths
    assert not refused, "\n".join(refused)
