"""What checking the timed answers catches, and what it costs.

PYTHONPATH=tests python benchmarks/timed_checks.py rare|cost [ROUNDS]
python benchmarks/timed_checks.py start ROUNDS OTHER_PYTHON    # one with an earlier Orchestra
"""

import subprocess
import sys
import time
from functools import partial

import harness

MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def rare(rounds):
    """One answer in 5,000 is wrong. The warm-up is off, so that only the four seconds can catch it."""
    import rig

    keys = [f"library={rig.test_provider_library()}", "raw_options.wrong_every=5000", "run.warmup=0"]
    command = [*harness.ORCHESTRA, "run", harness.square_model(), "--provider", "generic", "--json"]
    command += ["--duration", "4s", *(word for key in keys for word in ("--set", key))]
    sessions = [harness.run_json(command)["cases"][0]["sessions"]["model"] for _ in range(rounds)]
    caught = sum("in the timed window" in session["verify"]["reason"] for session in sessions)
    checked = sorted(session["verify"]["checked_in_window"] for session in sessions)
    sent = sorted(session["requests"] for session in sessions)
    print(f"caught in {caught} of {rounds}; {checked[0]:,} to {checked[-1]:,} answers checked")
    print(f"of {sent[0]:,} to {sent[-1]:,} requests")


def cost(rounds):
    for name, model in {"80 µs": harness.matmul_model(), "tiny": harness.tiny_model()}.items():
        run = partial(harness.orchestra_session, model, "--duration", "1s")
        found = harness.interleave({"on": run, "off": partial(run, "--set", "verify=false")}, rounds)
        p50 = harness.ratio(*([session["latency_s"]["p50"] for session in side] for side in found.values()))
        rate = harness.ratio(*([session["throughput_per_s"] for session in side] for side in found.values()))
        share = sum(s["verify"]["checked_in_window"] for s in found["on"]) / sum(
            s["requests"] for s in found["on"]
        )
        print(f"{name}: p50 {p50}, requests a second {rate}, {share:.0%} of answers checked")


def start(rounds, other_python):
    """Time MiniLM from the command to the start of its timed window."""

    def reach(python):
        run = [python, "-m", "orchestra", "run", MINILM]
        started = time.perf_counter()
        with subprocess.Popen(
            run, cwd=harness.WORK, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as core:
            next(line for line in core.stderr if b"measuring" in line and b"noise" not in line)
            reached_s = time.perf_counter() - started
            core.terminate()
            core.stderr.read()
        return reached_s

    found = harness.interleave(
        {"now": partial(reach, sys.executable), "then": partial(reach, other_python)}, rounds
    )
    now_s, then_s = map(min, found.values())
    print(f"{harness.ratio(*found.values())}: {now_s:.2f} s against {then_s:.2f} s at best")


if __name__ == "__main__":
    {"rare": rare, "cost": cost, "start": start}[sys.argv[1]](int([*sys.argv, 20][2]), *sys.argv[3:])
