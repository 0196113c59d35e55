"""Orchestra's request loop against the barest Python loop: `request_loop.py [ROUNDS]`."""

import contextlib
import statistics
import subprocess
import sys
import time

import psutil

import harness

SECONDS = 1


def compare(title, model, lanes, figure, rounds):
    flags = ["--duration", SECONDS, "--set", f"concurrency={lanes}"]
    bare = [sys.executable, harness.HERE / "bare_loop.py", model, lanes, SECONDS]
    found = harness.interleave(
        {
            "orchestra": lambda: figure(harness.orchestra_session(model, *flags)),
            "bare": lambda: figure(harness.run_json(bare)),
        },
        rounds,
    )
    print(
        f"{title}: {harness.ratio(*found.values())}; bare {statistics.median(found['bare']):.4g}", flush=True
    )


def peak_bytes(requests):
    """The largest sum of the resident sizes of the core and its worker."""
    command = [*harness.ORCHESTRA, "run", harness.tiny_model(), "--requests", str(requests)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    core, peak = psutil.Popen(command, cwd=harness.WORK, **quiet), 0
    while core.poll() is None:
        with contextlib.suppress(psutil.Error):
            workers = [child for child in core.children() if "orchestra._worker.main" in child.cmdline()]
            peak = max(peak, sum(process.memory_info().rss for process in (core, *workers)))
        time.sleep(0.05)
    assert core.returncode == 0
    return peak


def main(rounds=15):
    compare("median latency, 3 µs model", harness.tiny_model(), 1, lambda s: s["latency_s"]["p50"], rounds)
    for lanes in (1, 2):
        title = f"requests a second, 80 µs model, {lanes} lane(s)"
        compare(title, harness.matmul_model(), lanes, lambda s: s["throughput_per_s"], rounds)
    small, large = peak_bytes(10**6), peak_bytes(10**7)
    print(f"memory from 1 to 10 million requests: {(large - small) / 1e6:+.2f} MB on {small / 1e6:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
