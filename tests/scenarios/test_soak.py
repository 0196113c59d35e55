import json
import math
import os
import signal
import socket
import sys
import time
import urllib.request

import numpy as np
import psutil
import pytest

import orchestra
from support import RELU, SQUARE, Outcome, worker_of

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def config(project, graph=RELU, duration=3, soak=None, run=None, **session):
    return project.config(
        run={"duration": duration, **(run or {})},
        soak={"interval": 0.1, **(soak or {})},
        sessions={"s": {"model": project.model(graph), "threads": 1, **session}},
    )


def soak(project, *arguments, **keys):
    return project.orchestra("run", config(project, *arguments, **keys), "--json", "--out", "out")


def intervals(project):
    path = project.folder / "out" / "events.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [
        json.loads(line) for line in lines if line.startswith(b'{"event":"interval"') and line.endswith(b"}")
    ]


def started(project, *arguments, popen=None, **keys):
    core = project.start(
        "run", config(project, *arguments, **keys), "--json", "--out", "out", **(popen or {})
    )
    while len(intervals(project)) < 3:
        assert core.poll() is None, core.communicate()
        time.sleep(0.05)
    return core


def finished(core):
    streams = core.communicate()
    return Outcome(core.returncode, *streams)


def test_a_short_soak_is_inconclusive_and_says_how_much_more_it_needs(project):
    case = soak(project, duration=0.5).expect(4).case
    assert case["soak"]["diagnoses"]["memory"]["verdict"] == "inconclusive"
    assert "more intervals" in case["soak"]["diagnoses"]["memory"]["message"]
    assert case["sessions"]["s"]["verify"]["checked"] > case["soak"]["intervals"] > 0
    assert (project.folder / "out" / "log.jsonl").read_bytes().count(b'"soaking"') == 1


@pytest.mark.slow
def test_a_killed_worker_is_restarted_and_the_verdict_stays_crashed(project):
    core = started(project, duration=6)
    worker_of(core).kill()
    case = json.loads(core.communicate()[0])["cases"][0]
    assert (core.returncode, case["restarts"]) == (3, 1)
    assert [incident["kind"] for incident in case["soak"]["incidents"]] == ["crash"]
    assert case["soak"]["elapsed_s"] >= 6


@pytest.mark.slow
def test_a_killed_core_is_reported_whole_and_resumed_only_unchanged(project):
    core = started(project, duration=12)
    assert "in_progress" in project.orchestra("report", "out", "--json").stdout
    assert "in use" in project.orchestra("run", "out", "--resume").expect(2).stderr
    core.kill()
    core.communicate()
    with (project.folder / "out" / "events.jsonl").open("ab") as file:
        file.write(b'{"event":"interval","ti')
    written = sum(sum(e["tick"]["sessions"]["s"]["latencies"][""]["counts"]) for e in intervals(project))
    stored = orchestra.read_result(project.folder / "out")
    assert (stored.verdict, stored.cases[0].sessions["s"].requests) == ("interrupted", written)

    for again in (["out"], ["config.toml", "--out", "out"]):
        assert "--resume" in project.orchestra("run", *again).expect(2).stderr

    resume = ["run", "config.toml", "--out", "out", "--resume", "--json"]
    assert "threads" in project.orchestra(*resume, "--set", "threads=2").expect(2).said("config_changed")
    project.model(RELU.replace("Relu", "Neg"))
    assert project.orchestra(*resume).expect(2).said("model_changed")
    project.model(RELU)
    case = project.orchestra(*resume).case
    assert case["soak"]["elapsed_s"] >= 12
    assert case["sessions"]["s"]["requests"] > written
    assert case["soak"]["intervals"] == sum(bool(event["point"]) for event in intervals(project))
    assert not project.orchestra(*resume).expect(2).case["sessions"]


@pytest.mark.slow
def test_a_soak_that_a_crash_ended_is_still_crashed_when_resumed(project):
    core = started(project, duration=4, soak={"max_restarts": 0})
    worker_of(core).kill()
    core.communicate()
    outcome = project.orchestra("run", "out", "--resume", "--json").expect(3)
    assert "into the soak" in outcome.said("crash")
    assert not outcome.said("restarts_spent")


@pytest.mark.slow
def test_resuming_refuses_other_inputs_and_points_out_another_host(project):
    np.savez(project.folder / "data.npz", x=np.ones((1, 4), np.float32))
    core = started(project, duration=3, data="data.npz")
    core.terminate()
    core.communicate()
    np.savez(project.folder / "data.npz", x=np.ones((9, 4), np.float32))
    assert project.orchestra("run", "out", "--resume", "--json").expect(2).said("inputs_changed")
    np.savez(project.folder / "data.npz", x=np.ones((1, 4), np.float32))
    checkpoint = json.loads((path := project.folder / "out" / "checkpoint.json").read_bytes())
    checkpoint["result"]["host"]["cpu"] = "Z80"
    path.write_text(json.dumps(checkpoint), encoding="utf-8")
    assert "Z80" in project.orchestra("run", "out", "--resume", "--json").said("host_changed")


@pytest.mark.slow
def test_an_overload_is_not_forgiven_at_each_interval(project, faulty):
    """Each interval's own arrivals could be served within max_wait."""
    outcome = soak(project, SQUARE, 6, rate=200, max_wait="1s", **faulty(delay_us=10_000))
    assert "arrivals were dropped" in outcome.expect(1).said("dropped")


@pytest.mark.slow
def test_recreating_after_a_count_keeps_a_slow_rate(project):
    keys = {"rate": 2, "arrivals": "constant", "soak": {"recreate_every": "1000 requests"}}
    session = soak(project, duration=1, run={"warmup": 0}, verify={"samples": 1}, **keys).session
    assert session["requests"] <= math.ceil(2 * session["duration_s"])
    assert session["verify"]["checked"] - session["verify"]["checked_in_window"] <= 1 + 2 * 11


@pytest.mark.slow
def test_metrics_are_served_on_loopback(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in soak(project, soak={"metrics": address}).expect(2).said("metrics_port")
    core = started(project, duration=60, soak={"metrics": address})
    text = (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics").read()
    )
    core.terminate()
    core.communicate()
    assert b'orchestra_requests_total{device="CPU",provider="cpu",session="s"}' in text
    assert b"orchestra_worker_rss_bytes" in text


def test_a_worker_is_stopped_at_its_memory_limit(project):
    outcome = soak(project, soak={"max_memory": "1MB", "max_restarts": 0}).expect(3)
    assert "before it ran out of memory" in outcome.said("out_of_memory")


@posix
@pytest.mark.slow
def test_a_suspend_is_not_a_latency_or_a_hang(project):
    core = started(project, duration=4, soak={"interval": 0.5}, run={"request_timeout": 3})
    frozen = [worker_of(core), psutil.Process(core.pid)]
    time.sleep(0.2)
    for process in frozen:
        process.suspend()
    time.sleep(5)
    for process in frozen:
        process.resume()
    case = json.loads(core.communicate()[0])["cases"][0]
    assert case["restarts"] == 0
    assert case["sessions"]["s"]["latency_s"]["max"] < 5


@posix
@pytest.mark.slow
def test_time_with_only_the_core_stopped_is_not_time_soaked(project):
    """As by Ctrl-Z, which does not reach the worker."""
    core = started(project, duration=3)
    core.send_signal(signal.SIGSTOP)
    time.sleep(4)
    core.send_signal(signal.SIGCONT)
    outcome = finished(core)
    assert outcome.said("suspended")
    assert outcome.case["suspended_s"] > 3


@posix
@pytest.mark.slow
def test_a_shutdown_that_signals_every_process_is_not_a_crash(project):
    core = started(project, duration=600)
    for process in (*psutil.Process(core.pid).children(), core):
        process.terminate()
    case = json.loads(core.communicate()[0])["cases"][0]
    assert (core.returncode, case["soak"]["incidents"]) == (143, [])


@posix
def test_a_full_disk_ends_the_run_and_leaves_it_readable(project):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # The limit would cut .pyc files short.
    core = project.start(
        "run", config(project, duration=600), "--out", "out", preexec_fn=limit, env=environment
    )
    screen = "".join(core.communicate())
    assert (core.returncode, "cannot write" in screen, "Traceback" in screen) == (2, True, False)
    assert orchestra.read_result(project.folder / "out").cases[0].sessions["s"].requests > 0


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process")
@pytest.mark.slow
def test_a_disk_that_fills_under_the_worker_is_not_a_crash(project):
    core = started(project, duration=30)
    worker_of(core).rlimit(psutil.RLIMIT_FSIZE, (1, 1))
    assert "cannot write" in finished(core).expect(2).said("write_failed")


@posix
def test_a_closed_terminal_ends_in_a_stored_result(project):
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    core = started(project, duration=600, soak={"interval": 0.5}, popen={"stdout": theirs, "stderr": theirs})
    os.close(ours)
    os.close(theirs)
    time.sleep(1)
    core.send_signal(signal.SIGHUP)
    assert core.wait() == 143
    assert orchestra.read_result(project.folder / "out").finished


@pytest.mark.slow
class TestPlantedFaults:
    def test_a_clean_provider_passes(self, project, faulty):
        # Flat out on a busy host, the buffers of latencies alone move resident memory by half a megabyte.
        outcome = soak(project, SQUARE, 15, {"interval": 0.25}, rate=2000, **faulty())
        assert outcome.expect(0).case["soak"]["diagnoses"]["memory"]["verdict"] == "pass"

    def test_a_leak_fails_at_about_its_rate(self, project, faulty):
        outcome = soak(project, SQUARE, 10, {"interval": 0.25}, **faulty(leak_bytes=64)).expect(1)
        assert 64 <= outcome.case["soak"]["diagnoses"]["memory"]["per_request"] <= 96

    def test_leaked_threads_and_descriptors_fail(self, project, faulty):
        keys = faulty(leak_fd=50, leak_thread=50)
        outcome = soak(project, SQUARE, 10, {"interval": 0.25}, rate=200, **keys).expect(1)
        assert outcome.said("threads_leak")
        assert outcome.said("descriptors_leak")

    def test_corruption_is_reported_with_its_time_and_evidence(self, project, faulty):
        outcome = soak(project, SQUARE, 6, **faulty(corrupt_after=0, after_s=4)).expect(1)
        (incident,) = outcome.case["soak"]["incidents"]
        assert incident["kind"] == "corruption"
        assert "into the soak" in outcome.said("output_differs")
        assert list((project.folder / "out" / outcome.session["verify"]["evidence"]).rglob("input_0.pb"))

    def test_a_failed_request_is_reported_with_its_time_and_not_as_corruption(self, project, faulty):
        """At this rate most windows send nothing, and leave the buffers as a failed check left them."""
        outcome = soak(project, SQUARE, 2, run={"warmup": 0}, rate=2, **faulty(fail_after=22)).expect(1)
        (incident,) = outcome.case["soak"]["incidents"]
        assert (incident["kind"], "planted failure" in incident["message"]) == ("request_failed", True)

    @pytest.mark.parametrize("kind", ["crash", "hang"])
    def test_restarts_run_out(self, project, faulty, kind):
        keys = faulty(**{f"{kind}_after": 20_000})
        outcome = soak(project, SQUARE, 600, {"max_restarts": 1}, {"request_timeout": 2, "warmup": 0}, **keys)
        assert [incident["kind"] for incident in outcome.expect(3).case["soak"]["incidents"]] == [kind] * 2
        assert "into the soak" in outcome.said(kind)

    @pytest.mark.parametrize(("leak", "verdict"), [(0, "pass"), (2**21, "fail")])
    def test_recreating_judges_growth_per_cycle(self, project, faulty, leak, verdict):
        keys = faulty(leak_session_bytes=leak)
        case = soak(project, SQUARE, 15, {"recreate_every": "5 requests", "interval": 1}, **keys).case
        assert case["soak"]["diagnoses"]["memory"]["verdict"] == verdict
        assert case["soak"]["diagnoses"]["memory"]["per_cycle"] == pytest.approx(leak, abs=2**14)
