import importlib
import subprocess
import sys

import anyio
import psutil
import pytest

from orchestra._link import launch
from orchestra._link.adopted import AdoptedProcess
from orchestra._system.interface import THREAD_TIE

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows starts no child early")


@pytest.fixture
def start_early():
    """Called in the test, since pytest changes the environment between its set-up and the test."""

    def start():
        before = set(psutil.Process().children())
        launch.start_early()
        return set(psutil.Process().children()) - before

    yield start
    launch._discard_waiting()


def test_an_early_child_is_given_out_once(start_early):
    early = start_early()
    wanted = launch.launch("worker", None, {}, telemetry=False, tie=THREAD_TIE)
    with launch.take_early("worker", wanted) as process:
        assert psutil.Process(process.pid) in early
        assert launch.take_early("worker", wanted) is None


@pytest.mark.parametrize(("python", "telemetry"), [("vendor/python", False), (None, True)])
def test_an_early_child_that_differs_from_the_config_is_killed(python, telemetry, monkeypatch, start_early):
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    early = start_early()
    wanted = launch.launch("worker", python, {}, telemetry=telemetry, tie=THREAD_TIE)
    assert launch.take_early("worker", wanted) is None
    assert [child.cmdline()[2] for child in early if child.is_running()] == ["orchestra._preparer.main"]


def test_an_early_worker_leaves_the_runtime_for_plugins_to_prepare():
    script = (
        "import sys, orchestra._worker.main as main\n"
        "list(map(__import__, main.AHEAD))\n"
        "sys.exit('onnxruntime' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_what_the_preparer_imports_ahead_exists():
    names = importlib.import_module("orchestra._preparer.main").AHEAD
    assert all(map(importlib.util.find_spec, names))


def test_a_cancelled_send_to_an_adopted_process_tears_no_line():
    script = "import sys, time; time.sleep(0.2); print(*map(len, [input(), input()])); sys.exit(7)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    async def talk():
        async with AdoptedProcess(subprocess.Popen([sys.executable, "-c", script], **pipes)) as process:
            with anyio.move_on_after(0.01):
                await process.stdin.send(b"x" * 1_000_000 + b"\n")
            await process.stdin.send(b"end\n")
            return b"".join([chunk async for chunk in process.stdout]), await process.wait()

    assert anyio.run(talk) == (b"1000000 3\n", 7)
