"""The replayed half of `soak.py gauntlet`: every shape of growth at twenty phases, as a Markdown table."""

import random
from collections import Counter

from orchestra._judge.leaks import judge_memory
from rig import growth

PHASES = 20
SOAKS = {
    "1 min": {"seconds": 60},
    "1 min, resident alone": {"seconds": 60, "heap": False},
    "2 h": {"seconds": 7200, "interval_s": 10},
    "2 h, resident alone": {"seconds": 7200, "interval_s": 10, "heap": False},
}


def verdicts(name, shape, soak, periods=(1, 1)):
    seeds = [f"{name} {phase} {periods}" for phase in range(PHASES)]
    runs = (growth.replay(shape, s, periods=random.Random(s * 2).uniform(*periods), **soak) for s in seeds)
    return Counter(judge_memory(series).verdict for series in runs)


def table(title, shapes, periods=(1, 1)):
    print(f"\n| {title} | {' | '.join(SOAKS)} |\n|{'---|' * (len(SOAKS) + 1)}")
    totals = [Counter() for _ in SOAKS]
    for name, shape in shapes.items():
        counts = [verdicts(name, shape, soak, periods) for soak in SOAKS.values()]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        row(name, counts)
    row("**All**", totals)


def row(name, counts):
    cells = (f"{count['pass']} / {count['inconclusive']} / {count['fail']}" for count in counts)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def tables():
    print("Each cell is pass / inconclusive / fail.")
    table("Leak", growth.LEAKS)
    table("Bounded, after three to six periods", growth.BOUNDED, (3, 6))
    table("Bounded, after 1.1 to three periods", growth.BOUNDED, (1.1, 3))
