"""What checking the timed answers catches, and what it costs.

PYTHONPATH=tests python benchmarks/timed_checks.py rare|cost [ROUNDS]
python benchmarks/timed_checks.py start ROUNDS OTHER_PYTHON    # one with an earlier Orchestra
"""

import subprocess
import sys
import time
from functools import partial

import anyio

import harness
from orchestra._config.loading import from_dict
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._protocol.windows import Window
from orchestra._result.run import Result
from orchestra._stats.tally import Tally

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
    """Checking goes on and off in one worker, since two processes differ by more than it costs."""
    models = {"80 µs": (harness.matmul_model(), 1500), "tiny": (harness.tiny_model(), 50_000)}
    for name, (model, requests) in models.items():
        (on, off), checked = _take_turns(model, rounds, requests)
        figures = {
            "p50": lambda tally: tally.all.percentile(50),
            "p99": lambda tally: tally.all.percentile(99),
            "requests a second": lambda tally: tally.throughput_per_s,
            "requests a second of CPU": lambda tally: tally.all.count / tally.cpu_s,
        }
        print(f"{name}: {checked / sum(tally.all.count for tally in on):.0%} of answers checked")
        for title, read in figures.items():
            print(f"  {title}: {harness.ratio(list(map(read, on)), list(map(read, off)))}")


def _take_turns(model, turns, requests):
    config = from_dict({"sessions": {"s": {"model": str(model), "threads": 1}}}, harness.WORK, "", "cost")
    sides = [], []

    async def body(run):
        async with Case(run, config) as case:
            await case.choose(timed=True)
            await loading.make_inputs(case)
            await loading.prepare(case)
            checkers = case.checkers
            for turn in range(2 * turns):
                side, ticks = (turn + 1) // 2 % 2, []
                case.checkers = {} if side else checkers
                await windows.drive(case, Window(name="measuring", requests=requests), ticks.append)
                sides[side].append(tally := Tally(batched=False))
                tally.cpu_s = sum(tick.cpu_s for tick in ticks)
                for tick in ticks:
                    tally.add(tick.sessions["s"])
            await checkers["s"].check_watched("")

    result = anyio.run(Run(Result(command="verify"), config.run).conduct, body)
    return sides, result.cases[0].sessions["s"].verify.checked_in_window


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
