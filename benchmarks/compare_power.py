"""How often `orchestra compare` is right: a model against itself, and against one with 25% more work.

Usage: compare_power.py [TRIES [FLAG ...]], where the flags go to `orchestra compare`.
"""

import statistics
import sys
import time
from collections import Counter

from harness import ORCHESTRA, interleave, matmul_model, run_json


def attempt(title, a, b, flags):
    began_s = time.monotonic()
    result = run_json([*ORCHESTRA, "compare", a, b, "--json", "--set", "threads=1", *flags])
    took_s = time.monotonic() - began_s
    if not (comparison := result["comparison"]):
        raise RuntimeError(result)
    session = comparison["sessions"][0]
    figures = " ".join(f"{value:.3f}" for value in (session["ratio"] or 0, *(session["interval"] or ())))
    print(
        f"{title}: {result['verdict']}, {figures}, {comparison['rounds']} rounds, {took_s:.1f} s", flush=True
    )
    return result["verdict"], took_s


def main():
    tries, flags = int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:]
    four, five = matmul_model(4), matmul_model(5)
    contenders = {
        "itself": lambda: attempt("itself", four, four, flags),
        "25% more work": lambda: attempt("25% more work", four, five, flags),
    }
    for title, found in interleave(contenders, tries).items():
        counts, times_s = Counter(verdict for verdict, _ in found), [took_s for _, took_s in found]
        shown = ", ".join(
            f"{counts[v]} {v}" for v in dict.fromkeys(["pass", "fail", "inconclusive", *counts])
        )
        print(f"Against {title}: {shown}")
        print(f"  median {statistics.median(times_s):.1f} s, longest {max(times_s):.1f} s")


if __name__ == "__main__":
    main()
