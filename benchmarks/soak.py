"""The soak's promises: `soak.py long | repeats PROVIDER | gauntlet [replayed|live] | kills | week [SHARE]`.

It uses the tests' rig, so it needs `PYTHONPATH=tests`.
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

import harness
import leak_shapes
import orchestra
import rig

WEEK_S = 7 * 86400
AT_ONCE = 10
# Switches of the tests' C provider, at 100 requests a second.
LIVE = {
    "Leaks 64 B a request": {"leak_bytes": 64},
    "Leaks 200 KB a request in the last fifth": {"leak_bytes": 200_000, "after_s": 50},
    "Leaks 50 MB every 700 requests": {"leak_bytes": 50 * 2**20, "leak_every": 700},
    "Leaks 20 KB a request beneath a 24 MB cache": {
        "leak_bytes": 20_000,
        "cache_bytes": 20_000,
        "cache_requests": 1200,
    },
    "Leaks a descriptor in the last fifth, every 50 requests": {"leak_fd": 50, "after_s": 50},
    "One step of 50 MB": {"leak_bytes": 50 * 2**20, "leak_every": 2500, "leak_until": 2500},
    "A cache that fills to 30 MB": {"leak_bytes": 20_000, "leak_until": 1500},
    "A 300 KB cache, flushed every 1,200 requests": {"cache_bytes": 240, "cache_requests": 1200},
    "A 24 MB cache, flushed as often": {"cache_bytes": 20_000, "cache_requests": 1200},
}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def soak_command(out, duration, *flags, model=None):
    model = model or harness.tiny_model()
    settings = ["--set", "soak.interval=1", "--set", "threads=1", "--set", "rate=100"]
    return [*harness.ORCHESTRA, "run", model, "--duration", str(duration), "--out", out, *settings, *flags]


def one_minute(provider, index, *flags):
    model = "builtin:resnet"
    if provider == "test":
        model, provider = harness.square_model(), "generic"
        flags = [*flags, "--set", f"library={rig.test_provider_library()}"]
    command = soak_command(
        harness.WORK / f"soak-{index}", 60, "--provider", provider, "--json", *flags, model=model
    )
    return harness.run_json(command)["cases"][0]


def print_soaks(provider, soaks):
    """Run a minute with each set of flags. At this rate they leave each other room."""

    def one(index, name):
        case = one_minute(provider, f"{provider}-{index}", *soaks[name])
        diagnoses = [each for kind, each in case["soak"]["diagnoses"].items() if kind != "drift"]
        telling = next((each for each in diagnoses if each["verdict"] != "pass"), diagnoses[0])
        errors = [finding["code"] for finding in case["findings"] if finding["severity"] == "error"]
        return f"| {name} | {case['verdict']} {' '.join(errors)} | {telling['message']} |"

    with ThreadPoolExecutor(AT_ONCE) as pool:
        for line in pool.map(one, range(len(soaks)), soaks):
            print(line, flush=True)


def repeats(provider):
    if provider == "openvino":
        os.environ.update(rig.openvino_environment())
    print_soaks(provider, {f"{provider} {index + 1}": [] for index in range(20)})


def gauntlet(part="both"):
    if part != "live":
        leak_shapes.tables()
    if part != "replayed":
        flags = {name: [f"--set=raw_options.{k}={v}" for k, v in each.items()] for name, each in LIVE.items()}
        print_soaks("test", {name: [*each, "--set=run.warmup=0"] for name, each in flags.items()})


def long():
    """configs/soak.toml as it is. The core's growth counts from the end of the second minute."""
    out, sizes = harness.WORK / "long", []
    core = psutil.Popen([*harness.ORCHESTRA, "run", harness.HERE.parent / "configs/soak.toml", "--out", out])
    while core.poll() is None:
        with contextlib.suppress(psutil.Error):
            sizes.append(core.memory_info().rss)
        time.sleep(5)
    grown = max(sizes[24:]) - sizes[24]
    print(f"exit {core.returncode}; core {sizes[24] / 1e6:.1f} MB, grew {grown / 1e6:.2f} MB")


def kill_once(victim, out, rng):
    """Give the seconds between the last recorded load and the kill, and the processes left behind."""
    core = psutil.Popen(soak_command(out, 600, "--set", "soak.max_restarts=0"), **QUIET)
    events = out / "events.jsonl"
    while not events.exists() or b'"interval"' not in events.read_bytes():
        time.sleep(0.1)
    time.sleep(rng.uniform(0, 2))
    children = core.children()
    worker = next(child for child in children if "orchestra._worker.main" in child.cmdline())
    killed_at = time.time()
    (core if victim == "core" else worker).kill()
    core.wait()
    _, alive = psutil.wait_procs(children, timeout=2)
    intervals = [
        event for event in map(json.loads, events.read_text("utf-8").splitlines()) if event.get("tick")
    ]
    written = sum(
        sum(h["counts"]) for e in intervals for h in e["tick"]["sessions"]["model"]["latencies"].values()
    )
    assert orchestra.read_result(out).cases[0].sessions["model"].requests == written
    return killed_at - intervals[-1]["time"], sum(
        process.status() != psutil.STATUS_ZOMBIE for process in alive
    )


def kills():
    rng = random.Random(0)
    for victim in ("worker", "core"):
        lost, left = zip(
            *(kill_once(victim, harness.WORK / f"{victim}-{n}", rng) for n in range(20)), strict=True
        )
        print(
            f"{victim} killed 20 times: at most {max(*lost, 0):.2f} s unrecorded; {sum(left)} processes left"
        )


def timed_report(folder):
    started = time.perf_counter()
    report = psutil.Popen(
        [*harness.ORCHESTRA, "report", folder, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    result = json.load(report.stdout)
    usage = os.wait4(report.pid, 0)[2]
    cost = f"{time.perf_counter() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
    return result["cases"][0], f"{cost}, {usage.ru_maxrss / 1e3:.0f} MB"


def week(share="1"):
    """Repeat a real interval. A run checkpoints every minute; without that, every line must be read."""
    from orchestra._store.journal import restore

    out, length = harness.WORK / "week", round(WEEK_S * float(share))
    core = psutil.Popen(soak_command(out, "7d"), **QUIET)
    events = out / "events.jsonl"
    while not events.exists() or events.read_bytes().count(b'"interval"') < 3:
        time.sleep(0.2)
    core.kill()
    core.wait()
    whole_lines = events.read_bytes().rpartition(b"\n")[0]
    events.write_bytes(whole_lines + b"\n")
    event = [e for e in map(json.loads, whole_lines.splitlines()) if e.get("point")][-1]
    each = sum(event["tick"]["sessions"]["model"]["latencies"][""]["counts"])
    real = orchestra.read_result(out).cases[0]
    first = real.soak.intervals

    def append(seconds):
        with events.open("a", encoding="utf-8") as file:
            for second in seconds:
                event["point"] |= {"t_s": second + 1.0, "requests": each * (second + 1)}
                file.write(json.dumps(event, separators=(",", ":")) + "\n")

    def report(title, intervals):
        case, cost = timed_report(out)
        assert case["soak"]["intervals"] == sum(p["intervals"] for p in case["soak"]["series"]) == intervals
        assert case["sessions"]["model"]["requests"] == real.sessions["model"].requests + each * (
            intervals - first
        )
        print(
            f"{intervals:,} intervals, {events.stat().st_size / 1e6:.0f} MB of events, {title}: {cost}",
            flush=True,
        )

    (out / "checkpoint.json").unlink()
    append(range(first, length - 60))
    report("no checkpoint", length - 60)
    checkpoint = {"events_offset": events.stat().st_size, "result": restore(out).snapshot().to_dict()}
    (out / "checkpoint.json").write_text(json.dumps(checkpoint), encoding="utf-8")
    append(range(length - 60, length))
    report("as a run leaves it", length)


if __name__ == "__main__":
    {job.__name__: job for job in (long, repeats, gauntlet, kills, week)}[sys.argv[1]](*sys.argv[2:])
