import asyncio
import json
import subprocess
import sys

import psutil
import pytest

import orchestra
from support import RELU


def imported_by(project, code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    command = [sys.executable, "-c", f"{report}\n{code}"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, encoding="utf-8", check=True)
    names = set(done.stderr.split())
    assert "orchestra" in names
    return {name for name in names if name in ("onnx", "onnxruntime") or name.startswith("orchestra_")}


def test_help_imports_no_runtime_and_no_plugin(project):
    code = "import runpy; sys.argv[1:] = ['--help']; runpy.run_module('orchestra', run_name='__main__')"
    assert not imported_by(project, code)


def test_a_run_imports_no_runtime_and_no_plugin_into_the_core(project):
    config = project.config(run={"requests": 5}, sessions={"s": {"model": project.model()}})
    assert not imported_by(project, f"import orchestra; assert orchestra.run({config!r}).verdict == 'pass'")


def test_a_run_is_silent_stored_and_runs_again_from_its_folder(project, capfd):
    model = project.model(RELU, "mon modèle.onnx")
    path = project.folder / project.config(
        sessions={"s": {"model": model, "provider": "CPUExecutionProvider"}}
    )
    config = orchestra.load_config(path, overrides={"run.requests": 7, "sessions.s.dims.N": 3})
    out = project.folder / "résultats du jour"
    result = orchestra.run(config, out=out)
    assert (result.verdict, result.exit_code, capfd.readouterr()) == ("pass", 0, ("", ""))
    assert orchestra.read_result(out) == orchestra.read_result(out / "result.json") == result
    for name in ("events.jsonl", "log.jsonl"):
        assert [json.loads(line) for line in (out / name).read_bytes().splitlines()]
    assert orchestra.run(config, out=out).verdict == "refused"
    again = project.orchestra("run", out / "config.toml", "--json").expect(0).session
    assert (again["requests"], again["tensors"]["y"]["shape"]) == (7, [3, 4])


def test_a_bad_config_raises_from_loading_and_is_a_verdict_from_running(project):
    path = project.folder / project.config(sessions={"s": {"modle": "a.onnx"}})
    with pytest.raises(orchestra.RefusedError) as raised:
        orchestra.load_config(path)
    result = orchestra.run(path)
    assert (result.exit_code, result.findings) == (2, list(raised.value.findings))


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": 99}', b"\xff\xfe"])
def test_what_is_not_a_result_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "result.json").write_bytes(content)
    with pytest.raises(orchestra.RefusedError):
        orchestra.read_result(tmp_path)


def test_cancelling_a_run_stops_its_children_and_stores_the_figures(project):
    config = project.config(run={"duration": "1h", "warmup": 0}, sessions={"s": {"model": project.model()}})
    out = project.folder / "out"
    before = set(psutil.Process().children())

    async def cancel_midway():
        task = asyncio.create_task(orchestra.run_async(project.folder / config, out=out))
        while not (task.done() or any(b'"tick"' in path.read_bytes() for path in out.glob("events.jsonl"))):
            await asyncio.sleep(0.05)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    result = orchestra.read_result(out)
    assert result.verdict == "interrupted"
    assert result.cases[0].sessions["s"].requests > 0
    assert set(psutil.Process().children()) <= before
