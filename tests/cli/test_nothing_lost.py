"""No output replaces a user's file, no secret is stored, and exit 1 is only for the model or the provider."""

import json
import os
import sys

import pytest

import orchestra
from orchestra._base.findings import RefusedError
from orchestra._config.loading import load, parse_override
from orchestra._config.schema import SessionConfig
from orchestra._engine.written import reserve_runtime_files
from orchestra._store.destinations import Receipts

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, or a limit on file size")
WEIGHTS = "session.optimized_model_external_initializers_file_name"


def stored_verdicts(folder):
    """As the file has it, as the folder is read, and as the journal alone gives it."""
    verdicts = {json.loads((folder / "result.json").read_bytes())["verdict"]}
    verdicts.add(orchestra.read_result(folder).verdict)
    (folder / "result.json").unlink()
    return verdicts | {orchestra.read_result(folder).verdict}


@pytest.mark.parametrize("name", ["saved.onnx", "saved.data"])
def test_the_runtime_may_replace_only_what_it_wrote_for_us(project, name):
    def reserve():
        options = {"optimized_model_filepath": str(project.folder / "saved.onnx")}
        config, receipts = SessionConfig(model="m.onnx", session_options=options), Receipts()
        reserve_runtime_files(receipts, config, {WEIGHTS: "saved.data"})
        return receipts

    receipts = reserve()
    (project.folder / name).write_bytes(b"by the runtime")
    receipts.save()
    reserve()
    (project.folder / name).write_bytes(b"by the user")
    with pytest.raises(RefusedError, match=f"{name} already exists"):
        reserve()


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "verify model.onnx --verbose --junit {}",
        "verify model.onnx --verbose --set session_options.optimized_model_filepath={}",
        "perf-test -I -r 2 model.onnx {}",
        "perf-test -I -r 2 -u {} model.onnx",
    ],
)
def test_an_output_takes_the_place_of_our_own_and_of_nothing_else(project, line):
    project.model()
    (project.folder / "theirs").write_bytes(b"a,b\n")
    done = project.orchestra(*line.format("theirs").split()).expect(2)
    assert "is not an earlier" in done.stderr and "loading the model" not in done.stderr
    assert (project.folder / "theirs").read_bytes() == b"a,b\n"
    for _ in range(2):
        project.orchestra(*line.format("ours").split()).expect(0)


@pytest.mark.slow
def test_a_compiled_model_takes_no_other_files_place(project):
    line = f"perf-test -I --compile_ep_context --compile_model_path {project.model(name='other.onnx')}"
    done = project.orchestra(*line.split(), project.model()).expect(2)
    assert "other.onnx already exists" in done.stderr


def test_a_custom_ops_library_that_does_not_load_is_refused(project):
    (project.folder / "ops.so").write_bytes(b"MZ" + bytes(99))
    assert "ops.so does not load" in project.run(custom_ops="ops.so").expect(2).said("library_missing")


def test_a_secret_by_name_is_stored_as_a_variable(project, monkeypatch):
    entries = {"session_config": {"acme.licence": "a-licence\n"}, "run_config": {"acme.apiKey": "some-key"}}
    done = project.run(command="verify", flags=["--out", "run"], **entries).expect(0)
    stored = "".join(path.read_text(encoding="utf-8") for path in project.folder.glob("run/*.*"))
    assert not any(secret in stored + done.stdout + done.stderr for secret in ("a-licence", "some-key"))
    monkeypatch.setenv("ORCHESTRA_S_LICENCE", "***")
    again = project.orchestra("verify", "run/config.toml", "--json").expect(2)
    assert "ORCHESTRA_S_APIKEY" in again.said("unset_variable") and "hides a secret" in again.said(
        "bad_value"
    )


@linux
@pytest.mark.slow
def test_output_that_cannot_be_written_is_in_the_stored_verdict(project):
    project.orchestra("verify", project.model(), "--out", "a", "--junit", "/dev/full").expect(2)
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        core = project.start("verify", "model.onnx", "--out", "b", stdout=full)
    assert (core.communicate()[1].count("cannot write to stdout"), core.returncode) == (1, 2)
    assert stored_verdicts(project.folder / "a") == stored_verdicts(project.folder / "b") == {"refused"}


@linux
@pytest.mark.slow
@pytest.mark.parametrize("most_bytes", [1000, 5000])
def test_a_full_disk_is_in_the_stored_verdict(project, most_bytes):
    import resource

    core = project.start(
        *("run", project.model(), "--requests", "5", "--out", "run"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert ("File too large" in core.communicate()[1], core.returncode) == (True, 2)
    stored = json.loads((project.folder / "run/result.json").read_bytes())
    assert stored["verdict"] == orchestra.read_result(project.folder / "run").verdict == "refused"


@pytest.mark.parametrize("setting", ["raw_options={api_token=abc123}", "raw_options.api_token abc123"])
def test_a_setting_that_does_not_parse_is_shown_without_its_secret(setting):
    with pytest.raises(RefusedError, match=r"api_token.\*\*\*"):
        load("builtin:encoder", [parse_override(setting)])
