import json

import pytest

from support import RELU, ROOT, SQUARE

SCALED = """(float[4,2] x) => (float[4,2] large, float[4,2] small) {
    large = Exp(x)
    half = Sigmoid(x)
    small = Mul(half, half) }"""


def test_figures_are_consistent_and_thresholds_set_the_exit_status(run_together):
    sessions = {"met": (RELU, {"require": ["p50 < 10s"]}), "missed": (RELU, {"require": ["p50 < 0.001us"]})}
    outcome = run_together(sessions, run={"requests": 200}, concurrency=3).expect(1)
    met, missed = outcome.case["sessions"].values()
    assert [each["thresholds"][0]["verdict"] for each in (met, missed)] == ["pass", "fail"]
    latencies = [met["latency_s"][name] for name in ("min", "p50", "p90", "p95", "p99", "p999", "max")]
    assert latencies == sorted(latencies)
    assert (met["requests"], met["nodes"]) == (200, {"CPUExecutionProvider": 1})
    assert met["too_few_samples"] == ["p99", "p999"]
    assert met["throughput_per_s"] == pytest.approx(200 / met["duration_s"])
    assert min(met["load_s"], met["first_request_s"], outcome.case["memory"]["peak_rss_bytes"]) > 0


def test_a_percentile_of_too_few_samples_is_inconclusive(project):
    assert "too few" in project.run(require=["p99 < 10s"]).expect(4).session["thresholds"][0]["message"]


def test_an_undecided_check_is_inconclusive_though_nobody_asked_for_it(project):
    model = project.model("(float[4] x) => (float[4] y) { a = Abs(x) n = Neg(a) y = Log(n) }")
    assert "NaN" in project.run(model=model).expect(4).said("verify_inconclusive")
    project.run(model=model, verify=False).expect(0)


def test_mistakes_about_a_model_are_refused_together(project, run_together):
    sessions = {"dim": (RELU, {"dims": {"batch": 5}}), "input": (RELU, {"inputs": {"X": {"value": 1}}})}
    outcome = run_together(sessions).expect(2)
    assert {finding["key"] for finding in outcome.findings} == {
        "sessions.dim.dims.batch",
        "sessions.input.inputs.X",
    }
    assert not (project.folder / "orchestra-runs").exists()


def test_damaged_model_files_each_get_their_own_message(project):
    whole = (project.folder / project.model()).read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
    for name, content in {"a": b"", "b": whole[: len(whole) // 2], "c": pointer}.items():
        (project.folder / f"{name}.onnx").write_bytes(content)
    config = project.config(sessions={name: {"model": f"{name}.onnx"} for name in "abcd"})
    findings = project.orchestra("run", config, "--json").expect(2).findings
    said = {finding["key"].split(".")[1]: f"{finding['message']} {finding['hint']}" for finding in findings}
    assert said.keys() == set("abcd")
    assert "empty" in said["a"]
    assert "lfs" in said["c"].lower()


def test_inputs_larger_than_the_machine_are_refused(project):
    assert "memory" in str(project.run(dims={"N": 2**31 - 1}, concurrency=64).expect(2).findings)


def test_a_stand_in_is_announced_and_strict_refuses_it(project):
    keys = {"provider": "openvino", "device": "NPU", "if_missing": [{"provider": "cpu"}]}
    outcome = project.run(**keys).expect(0)
    if not outcome.session["stand_in"]:
        pytest.skip("this machine has an NPU")
    assert (outcome.session["provider"], outcome.session["requested"]["provider"]) == ("cpu", "openvino")
    assert "openvino NPU is absent" in outcome.said("stand_in")
    refused = project.run(flags=["--strict"], **keys).expect(2)
    assert "--strict" in str(refused.findings)


def test_the_npu_config_runs_both_sessions_and_names_any_stand_in(project):
    config = ROOT / "configs" / "npu.toml"
    outcome = project.orchestra(
        "run", config, "--duration", "0.5s", "--set", "text.require=[]", "--out", "out"
    )
    outcome.expect(0)
    printed = outcome.stderr + outcome.stdout
    assert len(printed.splitlines()) + 1 <= 20, printed  # The limit that was dropped takes one more.
    sessions = json.loads((project.folder / "out/result.json").read_bytes())["cases"][0]["sessions"]
    assert list(sessions) == ["vision", "text"]
    for name, session in sessions.items():
        assert session["requests"] > 0
        assert session["verify"]["verdict"] == "pass"
        assert name in outcome.stdout
        assert session["stand_in"] == (session["device"] != "NPU") == ("if_missing" in outcome.stdout)


@pytest.mark.slow
def test_the_npu_config_passes_on_openvino(project, openvino):
    config = ROOT / "configs" / "npu.toml"
    outcome = project.orchestra("run", config, "--json").expect(0)
    for session in outcome.case["sessions"].values():
        assert session["nodes"]["OpenVINOExecutionProvider"] > 0
        if session["stand_in"]:
            assert "ENABLE_CPU_PINNING" in session["chain"][0]["options"]["load_config"]
    assert outcome.session["tensors"]["logits"]["memory"] == "pinned"
    project.orchestra("run", config, "--strict").expect(2 if outcome.session["stand_in"] else 0)


@pytest.mark.slow
def test_minilm_agrees_on_cpu_and_openvino(project, openvino):
    outcome = project.orchestra("run", ROOT / "configs" / "minilm.toml", "--duration", "1s", "--json")
    cpu, other = outcome.expect(0).case["sessions"].values()
    assert (cpu["verify"]["verdict"], other["verify"]["verdict"]) == ("pass", "pass")
    assert other["verify"]["reference"] == "session cpu"
    assert other["nodes"]["OpenVINOExecutionProvider"] > 0


@pytest.mark.slow
def test_a_provider_that_took_no_node_fails_without_figures(project, openvino):
    graph = "(float[4] x) => (float[4] y) { y = ai.onnx.ml.Binarizer(x) }"
    outcome = project.run(graph, provider="openvino", device="CPU").expect(1)
    assert "Binarizer" in outcome.said("no_nodes")
    assert outcome.session["latency_s"] is None


@pytest.mark.slow
def test_nodes_on_the_cpu_are_counted_and_can_be_forbidden(project, faulty):
    allowed = project.run(SCALED, cpu_nodes="allow", **faulty()).expect(0)
    assert allowed.session["nodes"]["CPUExecutionProvider"] == 2
    assert project.run(SCALED, cpu_nodes="forbid", **faulty()).expect(1).session["latency_s"] is None


@pytest.mark.slow
def test_wrong_outputs_fail_by_name(project, run_together, faulty):
    sessions = {
        "second": (SCALED, faulty(corrupt_value=0.05) | {"cpu_nodes": "allow"}),
        "first_row": (SQUARE, faulty(first_row_only=1)),
        "unwritten": (SQUARE, faulty(skip_output=1)),
        "late_nan": (SQUARE, faulty(corrupt_after=15, corrupt_value="nan")),
        "sound": (SQUARE, faulty()),
    }
    sessions = {n: (graph.replace("N", "5"), keys) for n, (graph, keys) in sessions.items()}
    outcome = run_together(sessions, memory="device").expect(1)
    checks = {name: session["verify"] for name, session in outcome.case["sessions"].items()}
    assert [name for name, check in checks.items() if check["verdict"] != "fail"] == ["sound"]
    assert [output["verdict"] for output in checks["second"]["outputs"].values()] == ["pass", "fail"]
    assert "8 of 10 elements" in checks["first_row"]["reason"]
    assert "in the timed window" in checks["late_nan"]["reason"]
    assert any((project.folder / outcome.result["folder"] / checks["second"]["evidence"]).iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("require", "status"),
    [([], 1), (["error_rate < 50%"], 0), (["error_rate < 1%"], 1), (["errors == 0"], 1)],
)
def test_failed_requests_fail_the_run_unless_a_threshold_allows_them(project, faulty, require, status):
    outcome = project.run(SQUARE, run={"requests": 100}, require=require, **faulty(fail_every=10))
    assert (outcome.expect(status).session["requests"], outcome.session["errors"]) == (90, 10)
    assert "planted failure" in outcome.said("request_failed")


@pytest.mark.slow
def test_ort_format_claims_no_node_count_and_no_fixed_dimension(project):
    saving = {"optimized_model_filepath": "saved.ort"}
    project.run(command="verify", session_options=saving).expect(0)
    session = project.run(model="saved.ort", dims={"N": 3}).expect(0).session
    assert (session["nodes"], session["fixed_dims"], session["tensors"]["y"]["shape"]) == (None, {}, [3, 4])
