"""Faults that an average, or a guess at a suspend, would let through."""

import json
import os
import sys
import time

import psutil
import pytest

from support import RELU, SQUARE, worker_of

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def soak(project, duration, sessions, **keys):
    shared = {"model": project.model(SQUARE), "threads": 1}
    config = project.config(
        run={"duration": duration},
        soak={"interval": 0.25, **keys},
        sessions={name: shared | each for name, each in sessions.items()},
    )
    return project.orchestra("run", config, "--json", "--out", "out")


@posix
def test_a_worker_that_stops_by_itself_has_stalled(project):
    session = {"model": project.model(RELU), "rate": 50, "max_wait": "60s", "require": ["max < 1s"]}
    config = project.config(run={"duration": 2.5}, sessions={"s": session})
    core = project.start("run", config, "--json", "--out", "out")
    journal = project.folder / "out" / "events.jsonl"
    while not (journal.exists() and b'"tick"' in journal.read_bytes()):
        assert core.poll() is None, core.communicate()
        time.sleep(0.05)
    worker = worker_of(core)
    worker.suspend()
    time.sleep(3)
    worker.resume()
    case = json.loads(core.communicate()[0])["cases"][0]
    assert (core.returncode, case["suspended_s"]) == (1, 0)
    assert case["sessions"]["s"]["latency_s"]["max"] > 2


@posix
def test_the_request_to_stay_awake_ends_with_its_context(tmp_path):
    from orchestra._system.posix import running_under

    with running_under("/bin/sh", "-c", 'exec "$0"'):
        (helper,) = (each for each in psutil.Process().children() if each.name() in ("sh", "cat"))
    assert not helper.is_running()
    with running_under(os.fspath(tmp_path / "absent")):
        assert helper not in psutil.Process().children()


@pytest.mark.slow
class TestPlantedFaults:
    def test_a_copy_that_holds_the_gil_is_a_latency(self, project, faulty):
        keys = faulty(stall_copy_ms=3000, after_s=2) | {"require": ["max < 1s"]}
        outcome = project.run(SQUARE, run={"duration": 6, "warmup": 0}, **keys).expect(1)
        assert outcome.session["latency_s"]["max"] >= 3
        assert not outcome.said("suspended")

    def test_a_leak_that_starts_late_fails(self, project, faulty):
        outcome = soak(project, 10, {"s": faulty(leak_bytes=200_000, after_s=9) | {"rate": 100}})
        assert "in the last" in outcome.expect(1).said("memory_leak")

    def test_a_leak_beside_a_fast_neighbour_is_traced_to_its_session(self, project, faulty):
        sessions = {"fast": faulty() | {"rate": 4000}, "slow": faulty(leak_bytes=2000) | {"rate": 40}}
        outcome = soak(project, 8, sessions, max_growth="64B/request").expect(1)
        assert outcome.said("memory_leak").startswith('sessions.slow: running alone, "slow" leaks')
        found = outcome.case["soak"]["diagnoses"]["memory"]
        assert (found["sessions"], found["per_request"]) == (["slow"], pytest.approx(2000, rel=0.2))
