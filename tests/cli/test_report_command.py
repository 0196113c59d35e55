import json
import shutil
import subprocess
import sys

import pytest

from orchestra._cli.main import _status
from orchestra._report.formats import BY_EXTENSION
from support import Outcome, Project

NAME = "=1+1 <script>|$x$.onnx".replace("<script>|", "" if sys.platform == "win32" else "<script>|")


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    model = project.model(name=NAME)
    project.run(model=model, dims={"N": [1, 2]}, require=["max < 1ns"], flags=["--out", "run"]).expect(1)
    return project.folder / "run"


@pytest.fixture
def report(failed_run, tmp_path, monkeypatch, capsys):
    shutil.copytree(failed_run, tmp_path / "run")
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["orchestra", "report", *arguments])
        return Outcome(_status(), *capsys.readouterr())

    return command


@pytest.mark.parametrize(("extension", "name"), BY_EXTENSION.items())
def test_the_extension_picks_the_format_and_a_failed_run_exits_0(report, tmp_path, extension, name):
    assert report("run", "--out", f"new/r{extension.upper()}").expect(0).stdout == ""
    written = (tmp_path / f"new/r{extension.upper()}").read_bytes().decode()
    assert "max " in written
    assert written.split() == report("run", "--format", name).expect(0).stdout.split()


def test_json_can_be_reported_again(report):
    report("run", "--out", "kept.json").expect(0)
    assert report("kept.json", "--json").expect(0).result["verdict"] == "fail"
    assert "own files" in report("kept.json", "--out", "kept.json").expect(2).stderr


@pytest.mark.parametrize(
    "out", ["result.json", "config.toml", "events.jsonl", "log.jsonl", "checkpoint.json", "s/trace.json"]
)
def test_a_report_never_overwrites_the_run(report, tmp_path, out):
    (tmp_path / "run/s").mkdir()
    (tmp_path / "run/s/trace.json").write_bytes(b"[]")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for run in ("run", "run/result.json"):
        report(run, "--format", "json", "--out", f"run/../run/{out}").expect(2)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_link_to_a_file_of_the_run_is_refused(report, tmp_path):
    (tmp_path / "link.json").hardlink_to(tmp_path / "run/result.json")
    assert "not an earlier JSON report" in report("run", "--out", "link.json").expect(2).stderr


@pytest.mark.parametrize(
    ("out", "content"),
    [
        ("notes.txt", "ok\nPASS\n"),
        ("config.json", '{\n  "format": 1,\n  "vocab_size": 1000\n}\n'),
        ("README.md", "# Title\n\ntext\n"),
        ("index.html", "<!DOCTYPE html>\n<html>\n<title>Home</title>\n<style>\n"),
        (
            "unit.xml",
            '<?xml version="1.0"?>\n<testsuites name="a" tests="1" failures="0" errors="0" time="1">',
        ),
        ("labels.csv", "case,label\n"),
    ],
)
def test_a_report_replaces_an_empty_file_and_not_another_programs(report, tmp_path, out, content):
    (tmp_path / out).write_bytes(content.encode())
    assert "is not an earlier" in report("run", "--out", out).expect(2).stderr
    assert (tmp_path / out).read_bytes() == content.encode()
    (tmp_path / out).write_bytes(b"")
    report("run", "--out", out).expect(0)


@pytest.mark.parametrize("out", [f"run/summary{extension}" for extension in BY_EXTENSION])
def test_a_report_in_the_run_folder_can_be_written_again(report, out):
    for _ in range(2):
        report("run", "--out", out).expect(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "cannot read missing"),
        (["run/config.toml"], "not written by Orchestra"),
        (["run", "--out", "r.pdf"], "give --format"),
        (["run", "--format", "pdf"], "'markdown'"),
        (["run", "--format", "csv", "--out", "run"], "cannot write run"),
        (["run", "--json", "--format", "csv"], "--json prints JSON"),
    ],
)
def test_bad_usage_is_explained(report, arguments, message):
    assert message in report(*arguments).expect(2).stderr


def test_a_damaged_result_is_refused_and_leaves_no_file(report, tmp_path):
    file = tmp_path / "run/result.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"cases": [1]}), encoding="utf-8")
    assert "damaged" in report("run", "--out", "r.md").expect(2).stderr
    assert not (tmp_path / "r.md").exists()


def test_only_html_loads_matplotlib(failed_run):
    code = (
        "import sys, pathlib; from orchestra._store.journal import read_run; import orchestra._cli.main;"
        "from orchestra._report import formats; result = read_run(pathlib.Path(sys.argv[1]));"
        "[formats.render(result, name) for name in formats.NAMES if name != 'html'];"
        "print(sorted({'matplotlib', 'jinja2', 'onnxruntime'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", code, failed_run], capture_output=True, check=True)
    assert done.stdout.strip() == b"[]"
