"""The soak's own promises: `soak.py long | repeats PROVIDER | leak | kills | week`.

`repeats test` and `leak` use the tests' C provider, so they need `PYTHONPATH=tests`.
"""

import contextlib
import json
import random
import resource
import subprocess
import sys
import time

import psutil

import harness
import orchestra

WEEK_S = 7 * 86400
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def soak_command(out, duration, *flags, model=None):
    model = model or harness.tiny_model()
    settings = ["--set", "soak.interval=1", "--set", "threads=1", "--set", "rate=100"]
    return [*harness.ORCHESTRA, "run", model, "--duration", str(duration), "--out", out, *settings, *flags]


def one_minute(provider, index, *flags):
    model = "builtin:resnet"
    if provider == "test":
        import rig

        model, provider = harness.square_model(), "generic"
        flags = [*flags, "--set", f"library={rig.test_provider_library()}"]
    command = soak_command(
        harness.WORK / f"soak-{index}", 60, "--provider", provider, "--json", *flags, model=model
    )
    return harness.run_json(command)["cases"][0]


def repeats(provider):
    for index in range(20):
        case = one_minute(provider, index)
        print(
            provider, index + 1, case["verdict"], case["soak"]["diagnoses"]["memory"]["message"], flush=True
        )


def leak():
    case = one_minute("test", 0, "--set", "raw_options.leak_bytes=64")
    print(case["verdict"], case["soak"]["diagnoses"]["memory"]["message"])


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
    subprocess.run([*harness.ORCHESTRA, "report", folder], check=True, **QUIET)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3


def week():
    """Repeat a real interval. A run checkpoints every minute; without that, every line must be read."""
    from orchestra._store.journal import restore

    out = harness.WORK / "week"
    core = psutil.Popen(soak_command(out, "7d"), **QUIET)
    events = out / "events.jsonl"
    while not events.exists() or events.read_bytes().count(b'"interval"') < 2:
        time.sleep(0.2)
    core.kill()
    event = next(e for e in map(json.loads, events.read_text("utf-8").splitlines()) if e.get("point"))

    def append(seconds):
        with events.open("a", encoding="utf-8") as file:
            for second in seconds:
                event["point"] |= {"t_s": second + 3.0, "requests": 100 * (second + 3)}
                file.write(json.dumps(event, separators=(",", ":")) + "\n")

    def report(title):
        seconds, megabytes = timed_report(out)
        size = events.stat().st_size / 1e6
        print(f"{title} ({size:.0f} MB of events): {seconds:.1f} s, {megabytes:.0f} MB", flush=True)

    (out / "checkpoint.json").unlink()
    append(range(WEEK_S // 10))
    report("a tenth of a week, no checkpoint")
    append(range(WEEK_S // 10, WEEK_S - 60))
    report("a week, no checkpoint")
    checkpoint = {"events_offset": events.stat().st_size, "result": restore(out).snapshot().to_dict()}
    (out / "checkpoint.json").write_text(json.dumps(checkpoint), encoding="utf-8")
    append(range(WEEK_S - 60, WEEK_S))
    report("a week, as a run leaves it")


if __name__ == "__main__":
    {job.__name__: job for job in (long, repeats, leak, kills, week)}[sys.argv[1]](*sys.argv[2:])
