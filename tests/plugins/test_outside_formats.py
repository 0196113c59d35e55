"""What other programs read of ours, and what we accept of theirs."""

from xml.etree import ElementTree

from support import ROOT


def test_a_failed_thresholds_figure_is_in_the_junit_body(project):
    folder = project.run(require=["max < 1ns"]).expect(1).result["folder"]
    report = project.orchestra("report", folder, "--format", "junit").stdout
    (failure,) = ElementTree.fromstring(report).iter("failure")
    assert "is not <" in failure.text and failure.text == failure.get("message")


def test_recent_session_entries_get_no_warning(project):
    entries = {"session.log_id": "mine", "ep.enable_weightless": "0"}
    findings = project.run(command="plan", session_config=entries).expect(0).findings
    assert not [finding for finding in findings if "session_config" in finding["key"]]


def test_a_tensorrt_cache_that_holds_files_gets_a_note(project):
    (project.folder / "old").mkdir()
    (project.folder / "old/earlier.engine").touch()
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "old"}
    outcome = project.run(command="plan", flags=["--assume-present"], provider="tensorrt", options=options)
    assert "options.trt_engine_cache_path" in outcome.expect(0).said("cache_in_use")


def test_the_soak_example_gives_an_npu_fixed_shapes(project):
    outcome = project.orchestra("plan", ROOT / "configs/soak.toml", "--assume-present", "--json").expect(0)
    assert not outcome.said("dynamic_shape")
    keys = {"provider": "openvino", "device": "NPU", "dims": {"N": [1, 2]}}
    assert "nothing fixes N" in project.run(command="plan", flags=["--assume-present"], **keys).said(
        "dynamic_shape"
    )
