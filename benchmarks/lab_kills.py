"""Kill a machine, the scheduler or the client at random moments of a matrix over two machines.

PYTHONPATH=tests python benchmarks/lab_kills.py machine|scheduler|client|ctrl-c [MOMENTS]

No finished case may be lost, and no process left. A case has finished once the client's journal or a
machine's says so. What only a machine has must come back with `--resume`.
"""

import os
import random
import signal
import subprocess
import sys
import time

import tomli_w

import harness
import orchestra
from rig.lab import MARK, Lab, journal, wait_until

MACHINES = ("a", "b")
CASES = 3
PATIENCE_S = 6


def finished_in(folder):
    events = journal(folder)
    stopped = {each["case"] for each in events if each["event"] == "case_stopped"}
    return {each["case"] for each in events if each["event"] == "case_finished"} - stopped


def start_client(lab, config, folder):
    command = [*harness.ORCHESTRA, "run", config, "--lab", lab.folder, "--out", folder]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=os.environ | {MARK: str(lab.home / "client")}, **quiet)


def trial(lab, victim, config, folder, within_s):
    """Give how many cases had finished, how many of them are lost, and how long the work took to stop."""
    earlier = {job for name in MACHINES for job in lab.jobs(name)}
    with start_client(lab, config, folder) as client:
        wait_for_a_case(client, folder)
        time.sleep(random.uniform(0, within_s))
        dead, killed_at = {"machine": random.choice(MACHINES)}.get(victim, victim), time.monotonic()
        joins = {name: lab.said(name).count("has joined") for name in MACHINES}
        if dead in lab.processes:
            lab.kill(dead)
        else:
            client.send_signal(signal.SIGINT if victim == "ctrl-c" else signal.SIGKILL)
        finished = finished_in(folder)
        if victim == "scheduler" and (back := random.random() < 0.5):
            lab.start()
    wait_until(lambda: not lab.working(), "every process to end", 30)
    stopped_s = time.monotonic() - killed_at
    finished = finished.union(*(finished_in(job) for name in MACHINES for job in {*lab.jobs(name)} - earlier))
    if victim == "machine":
        lab.join(dead)
    elif victim == "scheduler":
        if not back:
            lab.start()
        for name, count in joins.items():
            lab.hear(name, "has joined", count + 1)
    status = client.returncode
    if (folder / "lab.json").exists():
        subprocess.run([*harness.ORCHESTRA, "run", folder, "--resume"], capture_output=True, check=False)
    cases = orchestra.read_result(folder).cases if journal(folder) else []
    kept = {c.id for c in cases if c.verdict in ("pass", "inconclusive") and c.sessions["s"].requests}
    told = sum(any(finding.code == "machine_lost" for finding in case.findings) for case in cases)
    print(f"  status {status}: {len(finished)} finished, {len(kept)} kept, {told} hit, {stopped_s:.1f} s")
    return len(finished), len(finished - kept), stopped_s


def wait_for_a_case(client, folder):
    wait_until(lambda: journal(folder) or client.poll() is not None, "the first case", 300)


def main(victim, moments=10):
    sessions = {"s": {"model": str(harness.tiny_model()), "threads": 1}}
    tables = {"run": {"duration": 0.5}, "sessions": sessions, "matrix": {"rate": [*range(50, 50 + CASES)]}}
    config = harness.WORK / "matrix.toml"
    config.write_text(tomli_w.dumps(tables), encoding="utf-8")
    with Lab(harness.WORK / "machines", patience=f"{PATIENCE_S}s") as lab:
        for name in MACHINES:
            lab.join(name)
        with start_client(lab, config, harness.WORK / "whole") as client:
            wait_for_a_case(client, harness.WORK / "whole")
            began = time.monotonic()
        within_s = time.monotonic() - began
        trials = [
            trial(lab, victim, config, harness.WORK / f"run-{n}", within_s) for n in range(int(moments))
        ]
    finished, lost, stopped_s = zip(*trials, strict=True)
    print(
        f"{victim}: {sum(lost)} of {sum(finished)} finished cases lost, in {moments} kills; no process left"
    )
    print(f"everything had stopped after at most {max(stopped_s):.1f} s")


if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1] not in ("machine", "scheduler", "client", "ctrl-c"):
        sys.exit(__doc__)
    os.environ["ORCHESTRA_CACHE_DIR"] = str(harness.WORK / "cache")
    main(*sys.argv[1:])
