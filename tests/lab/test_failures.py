"""Machines, schedulers and clients that die. `benchmarks/lab_kills.py` does so at random moments."""

import json
import signal
import sys

import pytest

from rig.lab import Lab, journal, wait_until
from support import Outcome

pytestmark = pytest.mark.slow

LIGHT = {"threads": 1, "rate": 50}


@pytest.fixture(scope="module")
def two_machines(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), patience="8s") as lab:
        yield lab


@pytest.fixture
def lab(two_machines):
    lab = two_machines
    gone = [name for name in "ab" if name not in lab.processes or lab.processes[name].poll() is not None]
    for name in gone:
        lab.join(name, wait=False)
    for name in gone:
        lab.hear(name, "has joined")
    return lab


def ended(process):
    out, err = process.communicate(timeout=120)
    return Outcome(process.returncode, out, err)


def wait_for(folder, event, times=1):
    wait_until(lambda: sum(each["event"] == event for each in journal(folder)) >= times, event)


def test_a_case_whose_machine_died_runs_elsewhere_and_says_so(lab, project):
    config = project.config(run={"duration": 4}, sessions={"s": {"model": project.model(), **LIGHT}})
    with project.start("run", config, "--lab", lab.folder, "--out", "run", "--json") as client:
        wait_for(project.folder / "run", "sessions_chosen")
        [first] = [name for name in "ab" if lab.jobs(name)]
        lab.kill(first)
        outcome = ended(client).expect(4)
    assert f"the machine {first} died" in outcome.said("machine_lost")
    assert outcome.case["machine"] == "ab".replace(first, "") and outcome.session["requests"] > 100
    assert "machine_lost" in {finding["code"] for finding in outcome.case["findings"]}
    wait_until(lambda: not lab.working(), "every process to end")


def test_a_soak_outlives_its_client_and_the_scheduler_and_resumes_after_its_machine(lab, project):
    sessions = {"s": {"model": project.model(), **LIGHT}}
    config = project.config(run={"duration": "1h"}, soak={"interval": 0.5}, sessions=sessions)
    folder, earlier = project.folder / "run", lab.jobs("a")
    with project.start("run", config, "--lab", lab.folder, "--on", "a", "--out", folder) as client:
        wait_for(folder, "interval")
        client.kill()
    lab.kill("scheduler")
    [job] = set(lab.jobs("a")) - set(earlier)
    wait_until(lambda: journal(job)[-1].get("elapsed_s", 0) > 14, "the lab's patience to run out")
    joins = {name: lab.said(name).count("has joined") for name in "ab"}
    lab.start()
    for name, count in joins.items():
        lab.hear(name, "has joined", count + 1)

    def resume_for_a_moment(stop):
        lines = len(journal(folder))
        with project.start("run", folder, "--resume", "--json") as client:
            wait_until(lambda: len(journal(folder)) > lines + 20 and lab.working(), "the replay")
            wait_for(job, "interval", 3 + sum(each["event"] == "interval" for each in journal(job)))
            client.send_signal(stop)
            return ended(client)

    left = resume_for_a_moment(signal.SIGHUP).expect(143)
    assert left.said("soak_left") and not left.case["soak"]["incidents"] and lab.working()

    lab.kill("a")
    wait_until(lambda: not lab.working(), "every process to end")
    lab.join("a")
    stopped = resume_for_a_moment(signal.SIGINT).expect(130)
    assert [incident["kind"] for incident in stopped.case["soak"]["incidents"]] == ["resumed"]
    assert stopped.session["requests"] > left.session["requests"] > 500
    assert (
        stopped.session["requests"]
        == json.loads((job / "result.json").read_bytes())["cases"][0]["sessions"]["s"]["requests"]
    )
    wait_until(lambda: not lab.working(), "every process to end")


def test_a_cluster_of_dasks_own_serves_and_another_version_is_refused_by_name(tmp_path, project):
    lab, file = Lab(tmp_path / "cluster"), tmp_path / "scheduler.json"
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    record = tmp_path / "site/orchestra_ort-9.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: orchestra-ort\nVersion: 9.0\n", "utf-8")
    try:
        lab.spawn("scheduler", [sys.executable, "-m", "dask", "scheduler", "--port", 0, *local])
        for name, environment in (("node", {}), ("future", {"PYTHONPATH": str(record.parent)})):
            worker = ["worker", "--no-nanny", "--nthreads", 4, "--name", name, *local]
            lab.spawn(name, [sys.executable, "-m", "dask", *worker], environment)
        for name in ("node", "future"):
            lab.hear(name, "Registered to")
        outcome = project.run(flags=["--lab", file]).expect(0)
        assert outcome.case["machine"] == "node" and outcome.said("lab_unencrypted")
        refused = project.run(flags=["--lab", file, "--on", "all"]).expect(2)
        assert "future cannot serve: it has Orchestra 9.0" in refused.said("machine_unfit")
    finally:
        lab.__exit__()
