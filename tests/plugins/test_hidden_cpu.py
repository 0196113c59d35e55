"""Providers that take a node, and then run it on the CPU."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

import orchestra_openvino as openvino
import orchestra_vitisai as vitisai
from orchestra._base.codec import decode
from orchestra.plugin import ABSENT, Host, LogLine, ModelInfo, Plan, Settings, Tensor
from support import SQUARE

BUILT_IN = Host(facts={"flavour": "built-in", "devices": "CPU,GPU,NPU"})
DYNAMIC = ModelInfo(inputs=(Tensor(name="x", role="input", dtype="float", shape=("N", 4)),))
MOVED = "Model compilation failed at OV NPU.Falling back to OV CPU for execution"
CHAIN = "(float[3,2] x) => (float[3,2] y) { a = Mul(x, x) b = Mul(a, x) c = Mul(b, x) y = Mul(c, x) }"
VIRTUAL_HOST = """
import contextlib, json
from orchestra._base.codec import encode
from orchestra._protocol.sessions import OpenRequest
from orchestra._providers.discovery import find_plugin
from orchestra._worker.host.environment import open_providers
from orchestra.plugin import Settings
settings = Settings(cross_compile=True, options={"npu_platform": "4000"})
request = OpenRequest(plugin=find_plugin("openvino"), settings=settings)
(opened,) = open_providers(contextlib.ExitStack(), (request,))
print(json.dumps(encode(opened.host)))
"""


def planned(**keys):
    settings = Settings(**keys)
    translation = openvino.orchestra_translate_options(settings, DYNAMIC, BUILT_IN)
    return Plan(settings=settings, model=DYNAMIC, host=BUILT_IN, translation=translation)


def test_openvino_moving_an_npu_model_to_its_cpu_fails_the_session():
    plan = planned(device="NPU")
    assert not openvino.orchestra_explain_placement(plan, ()).findings
    (finding,) = openvino.orchestra_explain_placement(plan, (LogLine(level="warning", text=MOVED),)).findings
    assert (finding.code, finding.severity) == ("moved_to_cpu", "error")
    assert plan.translation.session_config == {}
    forbidding = planned(device="NPU", forbids_cpu=True).translation
    assert forbidding.session_config == {"session.disable_cpu_ep_fallback": "1"}


@pytest.mark.slow
def test_the_warning_that_is_looked_for_is_the_providers_own(openvino_python):
    (library,) = openvino_python.parents[1].rglob("libonnxruntime_providers_openvino.so")
    assert MOVED.partition(".")[2].encode() in library.read_bytes()


def test_auto_is_kept_off_the_cpu_or_else_proves_nothing():
    plan = planned(device="AUTO:NPU,CPU")
    held = json.loads(plan.translation.chain[0].options["load_config"])["AUTO"]
    assert held == {"ENABLE_STARTUP_FALLBACK": "NO", "ENABLE_RUNTIME_FALLBACK": "NO"}
    assert "auto_fallback_off" in [
        f.code for f in openvino.orchestra_validate(plan.settings, DYNAMIC, BUILT_IN)
    ]
    assert not openvino.orchestra_explain_placement(plan, ()).unproved
    plan = planned(
        device="AUTO:NPU,CPU", options={"load_config": {"AUTO": {"ENABLE_STARTUP_FALLBACK": True}}}
    )
    assert "ENABLE_STARTUP_FALLBACK" in openvino.orchestra_explain_placement(plan, ()).unproved


@pytest.mark.slow
def test_with_those_properties_the_real_auto_device_will_not_use_the_cpu(project, openvino):
    options = {"load_config": {"AUTO": {"ENABLE_STARTUP_FALLBACK": "NO", "ENABLE_RUNTIME_FALLBACK": "NO"}}}
    outcome = project.run(SQUARE, provider="openvino", device="AUTO:CPU", options=options).expect(1)
    assert "no supported devices can be used" in outcome.said("load_failed")
    assert "ENABLE_" not in str(planned(device="AUTO:CPU,GPU").translation.chain[0].options)


@pytest.fixture(scope="module")
def virtual_host():
    pytest.importorskip("onnxruntime_ep_openvino")
    done = subprocess.run([sys.executable, "-c", VIRTUAL_HOST], capture_output=True, check=True)
    host = decode(Host, json.loads(done.stdout))
    return replace(host, facts={**host.facts, "NPU compiler": "as on Windows"})


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["4000", "5010", "5020", "6010"])
def test_each_of_openvinos_virtual_npus_is_planned_for(virtual_host, platform):
    options = {"npu_platform": platform, "enable_qdq_optimizer": True}
    settings = Settings(device="NPU", cross_compile=True, options=options, fixed_dims={"N": 1})
    assert openvino.orchestra_validate(settings, DYNAMIC, virtual_host) == []
    translation = openvino.orchestra_translate_options(settings, DYNAMIC, virtual_host)
    (entry,) = translation.chain
    assert [device.metadata["npu_platform"] for device in entry.devices] == [platform]
    assert json.loads(entry.options["load_config"]) == {"NPU": {"NPU_QDQ_OPTIMIZATION": "YES"}}
    assert translation.precision == "fp16"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "keys", "code"),
    [
        ({"npu_platform": "1"}, {}, "bad_option"),
        ({"precision": "FP32"}, {}, "unsupported_precision"),
        ({"num_streams": 2}, {}, "ignored_option"),
        ({}, {"memory": "device"}, "unsupported_memory"),
        ({}, {"cross_compile": False}, "bad_option"),
        ({}, {"fixed_dims": {}}, "unbounded_shape"),
    ],
)
def test_what_a_virtual_npu_cannot_do_is_said(virtual_host, options, keys, code):
    keys = {"cross_compile": True, "fixed_dims": {"N": 1}, **keys}
    settings = Settings(device="NPU", options={"npu_platform": "4000", **options}, **keys)
    assert [finding.code for finding in openvino.orchestra_validate(settings, DYNAMIC, virtual_host)] == [
        code
    ]


@pytest.mark.slow
def test_compiling_for_a_virtual_npu_is_refused_where_the_wheel_lacks_intels_compiler(project, virtual_host):
    keys = {"provider": "openvino", "device": "NPU", "options": {"npu_platform": "4000"}, "dims": {"N": 1}}
    outcome = project.run(SQUARE, command="compile", flags=("--out", "out", "--unchecked"), **keys).expect(2)
    assert "package for Windows" in outcome.said(ABSENT)
    assert project.run(SQUARE, provider="openvino", device="NPU").said(ABSENT)


def report(*devices):
    nodes = [
        {"opType": "Mul", "output": [name], "device": d} for name, d in zip("abcy", devices, strict=True)
    ]
    return json.dumps({"nodeStat": nodes})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "keys", "verdict", "share"),
    [
        (report("NPU", "NPU", "CPU", "NPU"), {}, "pass", 0.75),
        (report("NPU", "NPU", "CPU", "NPU"), {"cpu_nodes": "forbid"}, "fail", 0.75),
        (report("NPU", "CPU", "VITIS_EP_CPU", "CPU"), {"options": {"cache_dir": "c"}}, "fail", 0.25),
        (
            report("NPU", "NPU", "NPU", "NPU"),
            {"options": {"enable_cache_file_io_in_mem": True}},
            "inconclusive",
            1,
        ),
        ('{"deviceStat": []}', {}, "inconclusive", 1),
    ],
    ids=["mostly", "forbidden", "hardly", "in memory", "unreadable"],
)
def test_vitisai_is_judged_by_its_own_report(
    project, test_provider_library, monkeypatch, text, keys, verdict, share
):
    monkeypatch.setenv("TEST_EP_REPORT", text)
    outcome = project.run(CHAIN, provider="vitisai", library=str(test_provider_library), **keys)
    assert (outcome.result["verdict"], outcome.session["work_share"]) == (verdict, share)


@pytest.mark.slow
def test_another_models_report_proves_nothing(project, test_provider_library):
    (stale := project.folder / "cache/other").mkdir(parents=True)
    (stale / "vitisai_ep_report.json").write_text(report(*["NPU"] * 4), encoding="utf-8")
    keys = {"provider": "vitisai", "library": str(test_provider_library)}
    outcome = project.run(CHAIN, options={"cache_dir": "cache"}, **keys)
    assert outcome.result["verdict"] == "inconclusive"
    assert "wrote no report" in outcome.said("nodes_unknown") and outcome.said("cache_in_use")
    project.run(CHAIN, options={"cache_dir": "cache", "cache_key": "other"}, **keys).expect(0)

    half = "(float[3,2] x) => (float[3,2] y) { a = Mul(x, x) b = Mul(a, x) c = Add(b, x) y = Mul(c, x) }"
    (project.folder / "cache/other.orchestra").unlink()  # As if another program had filled the folder.
    outcome = project.run(half, options={"cache_dir": "cache", "cache_key": "other"}, **keys).expect(4)
    assert "not of this load" in outcome.said("nodes_unknown")
    assert outcome.session["cpu_operators"] == {"Add": 1}


def test_a_retrained_model_never_gets_an_old_compile(tmp_path):
    model, weights, folder = tmp_path / "model.onnx", tmp_path / "weights", tmp_path / "cache"
    model.write_bytes(b"graph")
    info = ModelInfo(path=str(model), weight_files=(str(weights),))

    def key(trained, **options):
        weights.write_bytes(trained)
        plan = Plan(settings=Settings(options=options), model=info, host=Host(), translation=None)
        with vitisai.orchestra_open_session(plan) as resources:
            return resources.options["VitisAIExecutionProvider"].get("cache_key")

    for options in ({"cache_dir": str(folder)}, {"cache_key": "k"}, {"enable_cache_file_io_in_mem": True}):
        assert key(b"old", **options) == key(b"old", **options) != key(b"new", **options)

    def refusals():
        findings = vitisai.orchestra_validate(Settings(options=fixed), info, Host(assumed=True))
        return [finding.code for finding in findings if finding.severity == "error"]

    fixed = {"cache_dir": str(folder), "cache_key": "k"}
    assert key(b"old", **fixed) is None
    (folder / "k").mkdir()
    (folder / "k/context.json").touch()
    assert refusals() == []
    weights.write_bytes(b"new")
    assert refusals() == ["stale_cache"]
