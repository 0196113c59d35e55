"""Whatever becomes of a run or its files, its journal says all that had finished."""

import json
import shutil
import time

import numpy as np
import onnx
import pytest

import orchestra
from support import RELU, SQUARE, write_model


def replayed(folder):
    """The result, read from a copy of the journal alone."""
    copy = folder.with_name("journal-only")
    copy.mkdir()
    shutil.copy(folder / "events.jsonl", copy)
    return orchestra.read_result(copy).to_dict() | {"folder": str(folder)}


def kill_when(core, folder, text, times=1):
    journal = folder / "events.jsonl"
    while not (journal.exists() and journal.read_bytes().count(text) >= times):
        assert core.poll() is None, core.communicate()
        time.sleep(0.005)
    core.kill()
    core.communicate()


def add_tests(project, count):
    tensor = onnx.numpy_helper.from_array(np.ones((1, 4), "f"))
    for index in range(count):
        data = project.folder / "tests" / f"t{index}" / "test_data_set_0"
        data.mkdir(parents=True)
        write_model(data.parent / "model.onnx")
        for name in ("input_0.pb", "output_0.pb"):
            onnx.save_tensor(tensor, data / name)


def soak(project, duration=60, **session):
    session = {"model": project.model(SQUARE), "threads": 1, **session}
    return project.config(run={"duration": duration}, soak={"interval": 0.1}, sessions={"s": session})


def command_line(project, kind):
    model, brief = project.model(), {"requests": 20}
    if kind == "conformance":
        add_tests(project, 3)
        return ["verify", "tests"]
    if kind == "compare":
        return ["compare", model, model, "--max-duration", "0.1s"]
    if kind == "soak":
        return ["run", soak(project, 0.5, rate=200, dims={"N": [1, 2]})]
    if kind == "verify":
        return ["verify", model, "--locate"]
    sessions = {"a": {"model": model, "profile": True}, "b": {"model": model, "require": ["p50 < 1ns"]}}
    if kind == "company":
        return ["run", project.config(run=brief | {"interference": True}, sessions=sessions)]
    return ["run", project.config(run=brief, sessions={"a": {"model": model}}, matrix={"threads": [1, 2]})]


@pytest.mark.parametrize("kind", ["matrix", "company", "soak", "verify", "compare", "conformance"])
def test_the_journal_alone_gives_the_stored_result(project, kind):
    done = project.orchestra(*command_line(project, kind), "--json", "--out", "out")
    assert done.result["cases"], done.stderr
    assert replayed(project.folder / "out") == done.result


def test_a_killed_conformance_run_shows_the_tests_that_had_finished(project):
    add_tests(project, 300)
    out = project.folder / "out"
    kill_when(project.start("verify", "tests", "--out", "out"), out, b"case_finished", 5)
    finished = sum(
        b'"case_finished"' in line for line in (out / "events.jsonl").read_bytes().split(b"\n")[:-1]
    )
    assert [case.outcome for case in orchestra.read_result(out).cases] == ["match"] * finished


@pytest.mark.slow
def test_a_soak_resumes_without_its_result_or_checkpoint(project):
    out = project.folder / "out"
    kill_when(project.start("run", soak(project, 1.5), "--out", "out"), out, b'"interval"', 3)
    requests = orchestra.read_result(out).cases[0].sessions["s"].requests
    (out / "result.json").write_bytes(b"")
    (out / "checkpoint.json").unlink()
    assert orchestra.read_result(out).cases[0].sessions["s"].requests == requests > 0
    done = project.orchestra("run", "out", "--resume", "--json")
    assert done.case["soak"]["elapsed_s"] >= 1.5
    assert done.session["requests"] > requests
    assert replayed(out) == done.result


@pytest.mark.slow
def test_a_soak_killed_just_after_a_wrong_output_never_resumes_to_a_pass(project, faulty, monkeypatch):
    out = project.folder / "out"
    monkeypatch.setenv("TEST_EP_CORRUPT_AFTER", "200")
    kill_when(project.start("run", soak(project, 2, **faulty()), "--out", "out"), out, b"was wrong")
    monkeypatch.delenv("TEST_EP_CORRUPT_AFTER")
    assert project.orchestra("run", "out", "--resume", "--json").expect(1).said("output_differs")


def test_a_damaged_line_is_named_and_the_run_cannot_pass(project):
    project.run(flags=["--out", "out"]).expect(0)
    journal = project.folder / "out/events.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'{"event":"tick"', b"\0\0\0"))
    (project.folder / "out/result.json").unlink()
    report = project.orchestra("report", "out", "--json").expect(0)
    assert report.result["verdict"] == "inconclusive"
    assert "at byte" in report.said("journal_damaged")


@pytest.mark.parametrize("change", [{"verdict": "banana"}, {"findings": [{"code": 1, "message": ""}]}])
def test_a_stored_value_of_the_wrong_kind_is_refused_by_name(project, change):
    (project.folder / "result.json").write_text(json.dumps(orchestra.Result().to_dict() | change), "utf-8")
    assert f"result.{next(iter(change))}" in project.orchestra("report", "result.json").expect(2).stderr


@pytest.mark.slow
def test_the_next_run_removes_a_killed_one_s_temporary_folder_and_spares_a_live_one_s(project, monkeypatch):
    temporary = project.folder / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    core = project.start("run", soak(project), "--out", "out")
    while not (project.folder / "out").exists():
        assert core.poll() is None
        time.sleep(0.02)
    project.run(RELU, command="plan", model=project.model(name="other.onnx")).expect(0)
    assert len(list(temporary.glob("orchestra-*"))) == 1
    core.kill()
    core.communicate()
    project.run(command="plan").expect(0)
    assert not list(temporary.glob("orchestra-*"))


def test_a_resume_refuses_a_value_from_the_environment_that_has_changed(project, monkeypatch):
    out = project.folder / "out"
    monkeypatch.setenv("LICENCE", "first-licence")
    config = soak(project, session_config={"vendor.licence": {"env": "LICENCE"}})
    kill_when(project.start("run", config, "--out", "out"), out, b'"interval"')
    assert not [path for path in out.iterdir() if b"first-licence" in path.read_bytes()]
    monkeypatch.setenv("LICENCE", "second-licence")
    done = project.orchestra("run", "out", "--resume", "--json").expect(2)
    assert "vendor.licence" in done.said("secret_changed")
    assert "second-licence" not in done.stdout + done.stderr
