"""Generations and streams through the real command."""

import re

import numpy as np
import pytest
import tomllib

from rig import decoder_forms, decoders
from support import ROOT

SHORT = {"prompt_tokens": 8, "new_tokens": 6}
DECODER = {"model": "builtin:decoder", "threads": 1}


def test_the_example_counts_its_tokens_checks_them_and_charts_them(project):
    flags = ("--requests", 24, "--set", "generate.new_tokens=33", "--out", "out", "--json")
    session = project.orchestra("run", ROOT / "configs" / "llm.toml", *flags).expect(0).session
    generation, logits = session["generation"], session["verify"]["outputs"]["logits"]
    assert (generation["prompt_tokens"], generation["new_tokens"]) == (12 * 16 + 12 * 128, 24 * 33)
    assert generation["tokens_per_s"] == pytest.approx(24 * 33 / session["duration_s"])
    whole_s = generation["first_token_s"]["mean"] + 32 * generation["next_token_s"]["mean"]
    assert 0.5 * session["latency_s"]["mean"] < whole_s <= session["latency_s"]["mean"]
    assert [span["position"] for span in generation["by_prompt"][1]["by_cache_length"]][::15] == [
        128.5,
        158.5,
    ]
    assert (logits["verdict"], logits["top1"], logits["rows"]) == ("pass", 1.0, 2 * 2 * 33)
    assert session["verify"]["checked_in_window"] > 0
    assert [each["parts_at"] for each in generation["continuations"]] == [None, None]
    project.orchestra("report", "out", "--out", "page.html").expect(0)
    assert "step time against cache length" in (project.folder / "page.html").read_text(encoding="utf-8")
    assert '"next_token_p99_s"' in project.orchestra("report", "out", "--format", "csv").stdout


@pytest.mark.slow
def test_planted_faults_fail_and_name_their_first_step(project):
    sessions = {"right": {"model": "builtin:decoder"}}
    steps = {}
    for name, fault in zip("abc", decoders.FAULTS, strict=True):
        steps[name] = decoders.faulty(project.folder / f"{name}.onnx", fault, 8)
        sessions[name] = {"model": f"{name}.onnx", "verify": {"against": "right"}}
    config = project.config(defaults={"threads": 1, "generate": {"prompt_tokens": 8}}, sessions=sessions)
    outcome = project.orchestra("verify", config, "--json", "--out", "out").expect(1)
    found = outcome.case["sessions"]
    assert steps == {"a": 2, "b": 2, "c": 101}
    assert found["right"]["verify"]["verdict"] == "pass"
    for name, step in steps.items():
        assert f"first at step {step} of 128" in found[name]["verify"]["reason"]
        assert found[name]["step_errors"]["logits"]["first_wrong_step"] == step
    with np.load(project.folder / "out" / found["c"]["verify"]["evidence"] / "actual.npz") as saved:
        assert saved["logits"].shape == (128, 1, 1000)


def test_a_state_that_changes_no_answer_proves_nothing(project):
    graph = """(float[4] x, float[4] state) => (float[4] y, float[4] stateN) {
        y = Tanh(x)
        stateN = Add(x, state)
    }"""
    outcome = project.run(graph, command="verify", stream={"steps": 5}).expect(4)
    assert "lost its state at every step would pass too" in outcome.said("verify_inconclusive")


def test_a_stream_gives_figures_and_errors_for_its_steps(project):
    model = decoders.recurrent(project.folder / "lstm.onnx").name
    session = project.run(model=model, stream={"steps": 30}, require=["step.p99 < 10s"]).expect(0).session
    assert session["stream"]["state"] == {"a": "q", "b": "p"}
    assert session["stream"]["steps_per_s"] == pytest.approx(20 * 30 / session["duration_s"])
    assert {name: each["judged"] for name, each in session["step_errors"].items()} == {
        "y": True,
        "q": False,
        "p": False,
    }
    assert [each["verdict"] for each in session["thresholds"]] == ["pass"]


@pytest.mark.slow
def test_a_plain_run_offers_generate_and_init_writes_it(project):
    decoders.grouped(project.folder / "built")
    assert "generate = true" in project.orchestra("verify", "built", "--json").expect(0).said(
        "could_generate"
    )
    written = tomllib.loads(project.orchestra("init", "built").expect(0).stdout)
    assert written["sessions"]["model"]["generate"] == {"prompt_tokens": 32, "new_tokens": 128}


@pytest.mark.slow
def test_init_writes_a_stream_that_runs(project):
    model = decoders.recurrent(project.folder / "lstm.onnx").name
    (project.folder / "s.toml").write_text(
        project.orchestra("init", model).expect(0).stdout, encoding="utf-8"
    )
    assert project.orchestra("verify", "s.toml", "--json").expect(0).session["stream"]["steps"] == 100


@pytest.mark.slow
def test_lanes_under_a_rate_count_the_wait_into_the_first_token(project):
    folder = decoders.grouped(project.folder / "built").name
    keys = {"rate": 100_000, "max_wait": 60, "concurrency": 2, "threads": 1}
    session = project.run(model=folder, generate=SHORT, run={"requests": 60}, **keys).expect(4).session
    assert (session["generation"]["cache"], session["generation"]["new_tokens"]) == ("shared", 360)
    assert session["generation"]["first_token_s"]["mean"] > session["pacing"]["queue_s"]["mean"]
    assert set(session["pacing"]["histograms"]) <= {"service", "queue", "lag"}


@pytest.mark.slow
def test_a_matrix_a_profile_and_a_comparison_take_an_encoder_along(project):
    decoders.speech(project.folder / "speech")
    session = {"model": "speech/decoder_with_past_model.onnx", "generate": {"new_tokens": 6}, "threads": 1}
    matrix = {"generate": {"new_tokens": [4, 8]}}
    config = project.config(run={"requests": 10, "profile": True}, sessions={"s": session}, matrix=matrix)
    cases = [
        case["sessions"]["s"] for case in project.orchestra("run", config, "--json").expect(0).result["cases"]
    ]
    assert [each["generation"]["new_tokens"] for each in cases] == [40, 80]
    assert all(
        each["profile"]["operators"] and set(each["parts"]) == {"encoder", "prefill"} for each in cases
    )
    a = project.config("a.toml", sessions={"s": session})
    b = project.config("b.toml", sessions={"s": session | {"generate": {"new_tokens": 30}}})
    outcome = project.orchestra("compare", a, b, "--json").expect(4)
    assert "number of steps is 6 for A and 30 for B" in outcome.said("workload_differs")


@pytest.mark.slow
def test_a_provider_that_goes_wrong_in_the_window_is_caught_by_its_tokens(project, faulty):
    keys = faulty(corrupt_after=200, corrupt_value="nan") | {"cpu_nodes": "allow"}
    outcome = project.run(**DECODER, generate=SHORT, run={"requests": 60, "warmup": 0}, **keys).expect(1)
    assert "in the timed window: first at step" in outcome.said("output_differs")
    assert outcome.session["tensors"]["present.0.key"]["memory"] == "device"


@pytest.mark.slow
def test_a_soak_finds_a_leak_for_each_token(project, faulty):
    session = DECODER | faulty(leak_bytes=4096) | {"generate": SHORT, "cpu_nodes": "allow"}
    config = project.config(run={"duration": "12s"}, soak={"interval": "0.05s"}, sessions={"s": session})
    outcome = project.orchestra("run", config, "--json").expect(1)
    assert outcome.session["generation"]["new_tokens"] == 6 * outcome.session["requests"]
    assert re.search(r"That is [34].* KB a token", outcome.said("memory_leak"))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["FP32", "BF16"])
def test_openvino_generates_from_a_compiled_model(project, openvino, precision):
    keys = {"provider": "openvino", "device": "CPU", "options": {"precision": precision}, "compile": True}
    outcome = project.run(**DECODER, **keys, generate=SHORT, verify=True)
    if outcome.said("unsupported_precision"):
        pytest.skip("this CPU has no bf16")
    session = outcome.expect(0).session
    assert session["compile"]["path"].endswith(".onnx")


@pytest.mark.slow
def test_a_provider_that_cannot_share_a_cache_is_told_the_key(project, openvino):
    keys = {"provider": "openvino", "device": "CPU", "options": {"hint_enable_gqa": True}}
    keys["model"] = decoders.grouped(project.folder / "built").name
    assert "share_cache = false" in project.run(**keys, generate=SHORT).expect(1).said("request_failed")
    project.run(**keys, generate=SHORT | {"share_cache": False}, verify=True).expect(0)


@pytest.mark.slow
def test_a_simulated_npu_generates_with_a_fixed_cache(project, qnn):
    keys = {"provider": "qnn", "device": "SIMULATOR", "options": {"soc_model": "SM8650"}}
    dims = {"batch": 1, "sequence": 1, "past": 15, "past + sequence": 16}
    session = project.run(**DECODER, **keys, command="verify", generate=SHORT, dims=dims).expect(0).session
    assert (session["generation"]["cache"], session["work_share"]) == ("fixed", 1.0)


@pytest.mark.slow
def test_a_provider_that_keeps_the_cache_itself_is_refused_by_name(project, openvino):
    keys = {"provider": "openvino", "device": "CPU", "options": {"enable_causallm": True}}
    assert "options.enable_causallm" in project.run(**DECODER, **keys, generate=True).expect(2).said(
        "state_kept"
    )


def test_a_conversion_that_lost_its_window_fails_past_it(project):
    decoder_forms.with_window(project.folder / "original.onnx", 40)
    decoder_forms.grouped(project.folder / "lost.onnx")
    sessions = {
        "original": {"model": "original.onnx"},
        "lost": {"model": "lost.onnx", "verify": {"against": "original"}},
    }
    config = project.config(defaults={"threads": 1, "generate": SHORT}, sessions=sessions)
    found = project.orchestra("verify", config, "--json").expect(1).case["sessions"]
    assert found["original"]["verify"]["verdict"] == "pass"
    assert found["original"]["generation"]["edges"] == [{"kind": "window", "length": 40, "crossed": True}]
    assert found["original"]["verify"]["outputs"]["logits"]["rows"] == 2 * 6 + 24
    assert "a prompt of 50 tokens" in found["lost"]["verify"]["reason"]


@pytest.mark.slow
def test_each_stage_of_a_pipeline_has_its_own_provider_and_time(project, faulty):
    folder = decoder_forms.pipeline(project.folder / "npu", provider="qnn", projected=True).name
    keys = faulty() | {"cpu_nodes": "allow", "threads": 1, "run": {"requests": 5}}
    assert "generate = true" in project.run(model=folder).expect(2).stdout
    session = project.run(model=folder, generate=SHORT, **keys).expect(0).session
    generation = session["generation"]
    stages = generation["stages"]
    assert [(each["name"], each["provider"] == "cpu") for each in stages] == [
        ("embeddings", True),
        ("context", False),
        ("iterator", False),
        ("lm_head", True),
    ]
    assert (stages[1]["next_token_s"], stages[2]["first_token_s"]) == (None, None)
    for key in ("first_token_s", "next_token_s"):
        assert 0 < sum(each[key] or 0 for each in stages) <= generation[key]["mean"]


@pytest.mark.slow
def test_a_pipeline_runs_its_middle_stages_compiled_on_qualcomms_simulator(project, qnn):
    folder = decoder_forms.pipeline(project.folder / "npu", 32, provider="qnn", projected=True).name
    keys = {"provider": "qnn", "device": "SIMULATOR", "cpu_nodes": "allow", "compile": True}
    config = project.config(sessions={"s": {"model": folder, "generate": SHORT, **keys}})
    session = project.orchestra("verify", config, "--json").expect(0).session
    for stage in (session, session["parts"]["context"]):
        assert stage["compile"]["path"]
        assert stage["nodes"]["QNNExecutionProvider"]
    assert session["parts"]["lm_head"]["compile"] is None
    project.orchestra("compile", config, "--unchecked", "--out", "built").expect(0)
    assert {path.name for path in project.folder.glob("built/*.onnx")} == {"s_ctx.onnx", "s_context_ctx.onnx"}
