"""The whole command's time over a bare script's, and how it grows. The target is 5."""

import argparse
import sys
from functools import partial

import tomli_w

import harness


def config(sessions=1, shapes=1, cases=1):
    session = {"model": str(harness.tiny_model("N")), "dims": {"N": list(range(1, shapes + 1))}}
    tables = {"run": {"requests": 10}, "sessions": {f"s{index}": session for index in range(sessions)}}
    if cases > 1:
        tables["matrix"] = {"threads": list(range(1, cases + 1))}
    path = harness.WORK / f"{sessions}-{shapes}-{cases}.toml"
    path.write_text(tomli_w.dumps(tables), encoding="utf-8")
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", nargs="?", type=int, default=9)
    parser.add_argument("--beside", metavar="PYTHON", help="also time the Orchestra of this interpreter")
    parser.add_argument("--no-growth", action="store_true", help="time only the smallest command")
    arguments = parser.parse_args()
    kinds = [] if arguments.no_growth else ["sessions", "shapes", "cases"]
    commands = {
        "bare": [sys.executable, harness.HERE / "other_loops.py", "session.run", harness.tiny_model(), "0"],
        "one": [*harness.ORCHESTRA, "run", config()],
        **{kind: [*harness.ORCHESTRA, "run", config(**{kind: 10})] for kind in kinds},
    }
    if arguments.beside:
        commands["beside"] = [arguments.beside, "-m", "orchestra", "run", config()]
    contenders = {name: partial(harness.cost, command) for name, command in commands.items()}
    harness.interleave(contenders, 1)  # The first start may have bytecode to write.
    found = harness.interleave(contenders, arguments.rounds)
    print(f"ten requests, over a bare script: {harness.describe_costs(found['one'], found['bare'])}")
    if arguments.beside:
        print(f"the same with {arguments.beside}: {harness.describe_costs(found['beside'], found['bare'])}")
    for kind in kinds:
        print(f"ten times the {kind}: {harness.describe_costs(found[kind], found['one'])}")


if __name__ == "__main__":
    main()
