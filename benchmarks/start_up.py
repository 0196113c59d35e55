"""The whole command's time, and how it grows: `start_up.py [ROUNDS]`."""

import statistics
import subprocess
import sys
import time
from functools import partial

import tomli_w

import harness


def seconds(command):
    started = time.perf_counter()
    subprocess.run(command, cwd=harness.WORK, capture_output=True, check=True)
    return time.perf_counter() - started


def config(sessions=1, shapes=1, cases=1):
    session = {"model": str(harness.tiny_model("N")), "dims": {"N": list(range(1, shapes + 1))}}
    tables = {"run": {"requests": 10}, "sessions": {f"s{index}": session for index in range(sessions)}}
    if cases > 1:
        tables["matrix"] = {"threads": list(range(1, cases + 1))}
    path = harness.WORK / f"{sessions}-{shapes}-{cases}.toml"
    path.write_text(tomli_w.dumps(tables), encoding="utf-8")
    return [*harness.ORCHESTRA, "run", path]


def main(rounds=9):
    model = harness.tiny_model()
    commands = {
        "bare": [sys.executable, harness.HERE / "other_loops.py", "session.run", model, "0"],
        "one": config(),
        **{kind: config(**{kind: 10}) for kind in ("sessions", "shapes", "cases")},
    }
    found = harness.interleave(
        {name: partial(seconds, command) for name, command in commands.items()}, rounds
    )
    bare, one = found.pop("bare"), found.pop("one")
    print(f"ten requests: {harness.ratio(one, bare)} times a bare script's {statistics.median(bare):.2f} s")
    for kind, times in found.items():
        print(f"ten times the {kind}: {harness.ratio(times, one)} times as long")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
