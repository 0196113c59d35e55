"""`provider = "generic"`, on made-up device lists, the C test provider and OpenVINO's library."""

import json
import subprocess
import sys

import pytest

import orchestra_generic as generic
from orchestra.plugin import ABSENT, ContextNode, Device, Host, ModelInfo, Settings
from support import SQUARE

PRODUCT = "(float[N,N] x) => (float[N,N] y) { y = MatMul(x, x) }"


def device(index, provider, kind, registration="libacme", **metadata):
    return Device(
        index=index,
        provider=provider,
        type=kind,
        registration=registration,
        metadata={"driver": "7", **metadata},
        memory=("pinned", "device"),
    )


HOST = Host(
    devices=(
        device(0, "Other", "NPU", registration="libother"),
        device(1, "Acme", "GPU", slot="a"),
        device(2, "Acme", "NPU", slot="b"),
        device(3, "Acme.AUTO", "NPU", slot="c"),
    )
)


def settings(**keys):
    return Settings(library="/lib/libacme.so", **keys)


def findings(**keys):
    return {finding.code: finding for finding in generic.orchestra_validate(settings(**keys), HOST)}


@pytest.mark.parametrize(
    ("asked", "index"), [("", 1), ("npu", 2), ("Acme.AUTO", 3), ("b", 2), ("NPU, slot = c", 3)]
)
def test_a_device_is_chosen_by_name_type_or_metadata(asked, index):
    (entry,) = generic.orchestra_translate_options(settings(device=asked), ModelInfo(), HOST).chain
    assert (entry.name, entry.devices) == (HOST.devices[index].provider, (HOST.devices[index],))


@pytest.mark.parametrize("asked", ["Other", "GPU,slot=b"])
def test_a_device_that_the_library_lacks_is_absent_and_its_own_are_listed(asked):
    hint = findings(device=asked)[ABSENT].hint
    assert "Acme GPU (driver=7, slot=a)" in hint
    assert "Other" not in hint


def test_the_chosen_device_is_named_by_what_tells_it_apart():
    assert [finding.message for finding in findings().values()] == ["the device is Acme GPU (slot=a)"]


@pytest.mark.parametrize(
    ("keys", "warned"),
    [
        ({"memory": "device"}, set()),
        ({"memory": "device", "options": {"read_back": False}}, {"wait_waived"}),
        ({"memory": "pinned", "options": {"read_back": False}}, {"wait_waived"}),
        ({"memory": "pinned"}, {"not_waited"}),
        ({"options": {"read_back": False}}, set()),
    ],
)
def test_a_latency_that_nothing_waits_for_is_warned_of(keys, warned):
    assert findings(**keys).keys() & {"not_waited", "wait_waived"} == warned


def test_threads_that_cannot_reach_the_provider_are_warned_of():
    assert findings(threads=2)["threads_not_passed"].severity == "warning"


def test_the_library_decides_which_compiled_models_it_loads():
    model = ModelInfo(contexts=(ContextNode(source="AcmeCompiler"),))
    assert generic.orchestra_translate_options(settings(), model, HOST).context_sources == ("AcmeCompiler",)


@pytest.mark.slow
@pytest.mark.parametrize("read_back", [True, False])
def test_each_request_reads_back_only_the_smallest_output_that_is_not_empty(project, faulty, read_back):
    graph = """(float[64] a, float[3] b, float[0] c) => (float[64] big, float[3] small, float[0] empty) {
        big = Mul(a, a)
        small = Mul(b, b)
        empty = Mul(c, c) }"""
    trace = project.folder / "trace"
    keys = {"memory": "device", "options": {"read_back": read_back}, **faulty(trace_file=trace)}
    outcome = project.run(graph, run={"requests": 100}, verify=False, **keys).expect(0)
    events = trace.read_text(encoding="utf-8").splitlines()
    assert events.count("copy device host 256") < 20
    assert (events.count("copy device host 12") >= 100) == read_back
    assert outcome.session["copies_in_request"] == read_back
    assert ('"small"' in outcome.said("read_back")) == read_back
    assert bool(outcome.said("wait_waived")) != read_back


@pytest.mark.slow
def test_a_request_with_nothing_to_read_back_is_inconclusive(project, faulty):
    outcome = project.run(SQUARE.replace("N", "0"), memory="device", **faulty()).expect(4)
    assert "empty" in outcome.said("not_waited")


@pytest.mark.slow
def test_a_library_that_compiles_nothing_fails_to_compile(project, faulty):
    outcome = project.run(SQUARE, command="compile", flags=["--out", "built"], **faulty()).expect(1)
    assert outcome.said("nothing_compiled")


@pytest.fixture
def on_openvino(openvino):
    script = "import onnxruntime_ep_openvino as package; print(package.get_library_path())"
    library = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").strip()
    # Left to itself, it computes in bf16 on a CPU that can.
    accurate = {device: {"EXECUTION_MODE_HINT": "ACCURACY"} for device in ("CPU", "AUTO")}
    return {"provider": "generic", "library": library, "raw_options": {"load_config": json.dumps(accurate)}}


@pytest.mark.slow
def test_openvinos_library_runs_on_its_first_device_which_the_report_names(project, on_openvino):
    config = project.config(
        run={"requests": 20}, sessions={"s": {"model": "builtin:resnet", "dims": {"batch": 1}, **on_openvino}}
    )
    outcome = project.orchestra("run", config, "--json", "--out", "out").expect(0)
    assert outcome.session["nodes"]["OpenVINOExecutionProvider"] > 0
    assert (outcome.session["requests"], outcome.session["verify"]["verdict"]) == (20, "pass")
    report = project.orchestra("report", "out").expect(0).stdout
    assert "the device is OpenVINOExecutionProvider " in report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "name"),
    [("OpenVINOExecutionProvider.AUTO", ".AUTO"), ("cpu", ""), ("ov_meta_device=AUTO", ".AUTO")],
)
def test_openvinos_library_verifies_on_the_device_asked_for(project, on_openvino, asked, name):
    session = (
        project.run(PRODUCT, command="verify", device=asked, dims={"N": 8}, **on_openvino).expect(0).session
    )
    assert session["nodes"] == {f"OpenVINOExecutionProvider{name}": 1}
    assert session["verify"]["verdict"] == "pass"


@pytest.mark.slow
def test_openvinos_library_compiles_a_model_that_then_runs(project, on_openvino):
    keys = {"device": "CPU", **on_openvino}
    project.run(PRODUCT, command="compile", flags=["--out", "built"], dims={"N": 8}, **keys).expect(0)
    session = project.run(model="built/s_ctx.onnx", memory="pinned", **keys).expect(4).session
    assert (session["requests"], session["tensors"]["y"]["memory"]) == (20, "pinned")


@pytest.mark.slow
def test_openvinos_library_soaks(project, on_openvino):
    config = project.config(
        run={"duration": 2},
        soak={"interval": 0.2, "recreate_every": 0.5},
        sessions={"s": {"model": project.model(PRODUCT), "dims": {"N": 8}, **on_openvino}},
    )
    outcome = project.orchestra("run", config, "--json", "--out", "out").expect(4)
    assert (
        outcome.case["soak"]["diagnoses"]["memory"]["verdict"] == "inconclusive"
    )  # Too short to judge growth.
    assert outcome.case["soak"]["cycles"] > 0
    assert (outcome.session["errors"], outcome.session["verify"]["verdict"]) == (0, "pass")
