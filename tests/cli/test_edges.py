"""Whatever goes wrong around a command, there is no traceback, and no exit status of 1."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import COMMAND, Outcome

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX shell's redirections")
full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")

RUN = "run model.onnx --requests 5"
SLOW = [
    f"{RUN} --json",
    "plan model.onnx",
    "verify model.onnx",
    "providers",
    "perf-test -I -r5 -v model.onnx",
    "plugin check cpu --no-models",
]
LINES = ["--help", "schema", "init model.onnx", *(pytest.param(s, marks=pytest.mark.slow) for s in SLOW)]


def shell(project, script, line, stdout=subprocess.PIPE):
    """Run `script`, in which "$@" is the command."""
    project.model()
    command = ["sh", "-c", script, "sh", *COMMAND, *line.split()]
    done = subprocess.run(command, cwd=project.folder, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return Outcome(done.returncode, done.stdout or "", done.stderr)


def raising(error, *arguments, **environment):
    script = (
        "from orchestra._cli import main, schema\n"
        f"def fail(): raise {error}\n"
        "schema.command.callback = fail\n"
        "main.main()"
    )
    command = [sys.executable, "-c", script, "schema", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return Outcome(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize("line", LINES)
def test_a_reader_that_left_changes_no_status(project, line):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        shell(project, '"$@" 2>&1', line, stdout=pipe).expect(0)


@pytest.mark.parametrize("line", ["schema", RUN])
def test_closed_streams_change_no_status(project, line):
    shell(project, '"$@" <&- >&- 2>&-', line).expect(0)


@full_disk
@pytest.mark.parametrize("line", LINES)
def test_stdout_on_a_full_disk_is_named(project, line):
    done = shell(project, '"$@" > /dev/full', line).expect(2)
    assert done.stderr.endswith("error: cannot write to stdout: No space left on device\n")


@full_disk
def test_a_report_to_a_full_disk_is_named(project):
    done = shell(project, '"$@"', "verify model.onnx --out out --junit /dev/full").expect(2)
    assert "No space left on device" in done.stderr
    for rest in ("> /dev/full", "--format csv --out /dev/full"):
        assert "No space left on device" in shell(project, f'"$@" {rest}', "report out").expect(2).stderr


@full_disk
def test_stderr_on_a_full_disk_changes_no_status(project):
    shell(project, '"$@" 2> /dev/full', "run --no-such-flag").expect(2)


def test_no_room_for_a_temporary_folder_is_named(project):
    assert "TMPDIR" in shell(project, 'ulimit -f 0; exec "$@"', "init model.onnx").expect(2).stderr


@pytest.mark.parametrize("limit", [5, 12])
def test_too_few_open_files_is_named(project, limit):
    done = shell(project, f'ulimit -n {limit}; exec "$@"', f"{RUN} --json")
    assert "Too many open files" in done.stderr
    assert "Traceback" not in done.stderr
    assert (done.status, done.result["verdict"]) == (3, "crashed")


@pytest.mark.parametrize(
    ("error", "said"),
    [
        ("KeyError('x')", "KeyError: 'x'"),
        ("EOFError()", "EOFError"),
        ("BrokenPipeError(32, 'of a child')", "of a child"),
        ("ExceptionGroup('tasks', [ValueError('two\\nlines')])", "ValueError: two lines"),
    ],
)
def test_an_unexpected_exception_is_a_crash_in_two_lines(error, said):
    first, second = raising(error).expect(3).stderr.splitlines()
    assert first.endswith(said)
    assert "ORCHESTRA_TRACEBACK=1" in second


def test_an_unexpected_exception_gives_json_and_its_detail_on_request():
    done = raising("KeyError('x')", "--json", ORCHESTRA_TRACEBACK="1")
    assert (done.status, json.loads(done.stdout)["verdict"]) == (3, "crashed")
    assert "in fail" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names do not follow the locale")
def test_a_path_that_the_locale_cannot_spell_is_not_called_missing(project):
    config = project.config(sessions={"s": {"model": project.model(name="café.onnx")}})
    done = shell(project, 'LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 "$@"', f"run {config}").expect(2)
    assert "PYTHONUTF8=1" in done.stderr
