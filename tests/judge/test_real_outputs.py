"""Models that Orchestra has never seen, with no config."""

import contextlib
import time

import numpy as np
import onnx
import psutil
import pytest

from orchestra._models.sources import fetch
from orchestra._protocol.answers import Tolerance
from orchestra._verify.outputs import compare

MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
MINILM_INT8 = "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
PIPER = "hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TABLE = """(int64[N,64] ids) => (float[N,64] y) <float[10] table = {0,1,2,3,4,5,6,7,8,9}> {
    y = Gather(table, ids) }"""


@pytest.fixture(params=["cpu", "openvino"])
def provider(request):
    if request.param == "openvino":
        request.getfixturevalue("openvino")
    return request.param


def run_unconfigured(project, model, provider):
    outcome = project.orchestra("run", model, "--provider", provider, "--requests", 2, "--json").expect(0)
    assert outcome.session["requests"] == 2
    assert outcome.session["nodes"][outcome.session["chain"][0]["name"]] > 0
    return outcome


@pytest.mark.slow
@pytest.mark.parametrize(("model", "precision"), [(MINILM, "fp32"), (MINILM_INT8, "quantised")])
def test_minilm_passes_on_a_real_length_and_a_mask_of_ones(project, provider, model, precision):
    outcome = run_unconfigured(project, model, provider)
    verify = outcome.session["verify"]
    assert (verify["verdict"], verify["precision"], verify["synthetic_inputs"]) == ("pass", precision, True)
    assert outcome.session["tensors"]["last_hidden_state"]["shape"] == [1, 128, 384]
    assert "attention_mask: all 1" in outcome.said("assumed_input")


@pytest.mark.slow
def test_minilm_refuses_one_token_too_many(project):
    assert "512" in project.orchestra("run", MINILM, "--dim", "sequence_length=513").expect(2).stderr


@pytest.mark.slow
def test_piper_speaks_and_is_reported_as_random(project, provider):
    outcome = run_unconfigured(project, PIPER, provider)
    assert outcome.session["tensors"]["output"]["shape"][-1] > 10_000
    assert outcome.session["verify"]["verdict"] == "pass"
    assert "random" in outcome.said("partly_checked")


@pytest.mark.slow
def test_piper_passes_with_its_noise_off(project, provider):
    quiet = {"inputs": {"scales": {"value": [0.0, 1.0, 0.0]}}}
    outcome = project.run(command="verify", model=PIPER, provider=provider, verify=quiet).expect(0)
    assert outcome.session["verify"]["verdict"] == "pass"


@pytest.mark.slow
def test_int8_minilm_passes_against_fp32(project, provider):
    sessions = {"int8": {"model": MINILM_INT8, "verify": {"against": "fp32"}}, "fp32": {"model": MINILM}}
    config = project.config(defaults={"provider": provider}, sessions=sessions)
    verify = project.orchestra("verify", config, "--json").expect(0).case["sessions"]["int8"]["verify"]
    assert (verify["verdict"], verify["reference"]) == ("pass", "session fp32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "weight", "factor"),
    [
        (MINILM, "layer.3.output.LayerNorm.bias", 0.9),
        (MINILM_INT8, "layer.3.output.LayerNorm.weight", 0.1),
        (MINILM_INT8, "layer.5.output.LayerNorm.weight", 0.85),
    ],
)
def test_minilm_with_one_weight_altered_fails_against_the_original(project, model, weight, factor):
    proto = onnx.load(fetch(model))
    tensor = next(each for each in proto.graph.initializer if each.name.endswith(weight))
    tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * factor, tensor.name))
    onnx.save(proto, project.folder / "broken.onnx")
    sessions = {"broken": {"model": "broken.onnx", "verify": {"against": "whole"}}, "whole": {"model": model}}
    outcome = project.orchestra("verify", project.config(sessions=sessions), "--json").expect(1)
    assert "sessions.broken" in outcome.said("output_differs")


@pytest.mark.slow
def test_a_model_of_four_gigabytes_is_planned_without_its_weights(project):
    path, rows = project.folder / project.model(TABLE), 2**30
    proto = onnx.load(path)
    table = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows], data_location=1)
    table.external_data.add(key="location", value="table.bin")
    proto.graph.initializer[0].CopyFrom(table)
    path.write_bytes(proto.SerializeToString())
    with (project.folder / "table.bin").open("wb") as weights:
        weights.truncate(rows * 4)
    planning, peak_bytes = project.start("plan", path.name), 0
    while planning.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(planning.pid).children(recursive=True)
            peak_bytes = max([peak_bytes, *(child.memory_info().rss for child in family)])
        time.sleep(0.02)
    assert f"0..{rows - 1}" in planning.communicate()[0]
    assert planning.returncode == 0
    assert 0 < peak_bytes < 2**29


def test_generated_indices_stay_in_the_table_and_loosely_named_data_is_read(project):
    folder = project.folder / "test_data_set_0"
    folder.mkdir()
    ids = np.arange(64).reshape(1, 64) % 10
    onnx.save_tensor(onnx.numpy_helper.from_array(ids), folder / "input0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(ids.astype("float32")), folder / "output0.pb")
    sessions = {"made": {"dims": {"N": 50}}, "read": {"data": [folder.name]}}
    config = project.config(defaults={"model": project.model(TABLE)}, sessions=sessions)
    made, read = project.orchestra("verify", config, "--json").expect(0).case["sessions"].values()
    assert (made["verify"]["verdict"], made["verify"]["synthetic_inputs"]) == ("pass", True)
    assert (read["verify"]["verdict"], read["verify"]["reference"]) == ("pass", "recorded outputs")


@pytest.mark.parametrize(("gain", "verdict"), [(0.95, "pass"), (0.5, "fail"), (1.2, "fail")])
def test_a_quantised_output_of_the_wrong_scale_fails_despite_its_cosine(gain, verdict):
    expected = np.linspace(-1, 1, 100)
    assert compare(expected * gain, expected, Tolerance(), "quantised").verdict == verdict


@pytest.mark.parametrize(
    ("peak", "error", "verdict"), [(1, 4e-3, "fail"), (9, 4e-3, "pass"), (1e9, 7e-3, "fail")]
)
def test_a_high_peak_widens_the_atol_that_goes_with_a_given_rtol_only_so_far(peak, error, verdict):
    expected = np.array([*[1.0] * 99, peak])
    assert compare(expected + error, expected, Tolerance(rtol=1e-3), "fp32").verdict == verdict
