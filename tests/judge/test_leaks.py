import csv
import random
from dataclasses import replace
from itertools import accumulate, product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._judge.diagnosis import diagnose
from orchestra._judge.leaks import judge_count, judge_leaks, judge_memory
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.soak import Allowance, Point, SessionPoint, SoakResult, Usage
from orchestra._stats import series
from rig import growth

TRACES = Path(__file__).parent / "traces"


def trace(name, seconds=None):
    points = []
    with (TRACES / f"{name}.csv").open(encoding="utf-8") as file:
        for row in list(csv.DictReader(file))[:seconds]:
            usage = Usage(
                rss_bytes=int(row["rss_bytes"]),
                heap_bytes=int(row["heap_inuse_bytes"]),
                threads=int(row["threads"]),
                descriptors=int(row["fds"]),
            )
            series.append(points, Point(t_s=float(row["t_s"]), requests=int(row["iterations"]), usage=usage))
    return points


def made(count, heap, threads=lambda i: 4, per_interval=1000, **fields):
    return [
        Point(
            t_s=i + 1,
            requests=per_interval * (i + 1),
            cycles=i + 1,
            usage=Usage(rss_bytes=10**8, heap_bytes=10**7 + heap(i), threads=threads(i)),
            **fields,
        )
        for i in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("clean-cpu-arena-steps", None), *product(["clean-cpu-fixed", "clean-openvino-pool"], [60, None])],
)
def test_clean_traces_pass(name, seconds):
    points = trace(name, seconds)
    verdicts = [judge_memory(points), judge_count(points, "threads"), judge_count(points, "descriptors")]
    assert [found.verdict for found in verdicts] == ["pass"] * 3


@pytest.mark.parametrize("seconds", [60, None])
@pytest.mark.parametrize(
    ("name", "measure", "per_request"),
    [
        ("leak-64B-cpu", "heap_bytes", 80),  # malloc rounds 64 bytes up to 80.
        ("leak-1KiB-minilm", "heap_bytes", 1040),
        ("leak-python-objects", "rss_bytes", 96),
    ],
)
def test_leaking_traces_fail_at_their_rate(name, measure, per_request, seconds):
    found = judge_memory(trace(name, seconds), limit_bytes=2**34)
    assert (found.verdict, found.measure) == ("fail", measure)
    assert found.per_request == pytest.approx(per_request, rel=0.1)
    assert "memory runs out in" in found.message
    assert "shape caching" not in found.message


def test_a_leak_that_resident_memory_alone_cannot_see_does_not_pass():
    points = [
        replace(point, usage=replace(point.usage, heap_bytes=None)) for point in trace("leak-1KiB-minilm")
    ]
    assert points[-1].usage.rss_bytes <= points[0].usage.rss_bytes
    assert judge_memory(points).verdict == "inconclusive"


def test_unbounded_shapes_are_growth_with_shape_caching_as_the_likely_cause():
    found = judge_memory(trace("growth-openvino-unbounded-shapes"))
    assert found.verdict == "fail"
    assert "shape caching" in found.message


@pytest.mark.parametrize(
    ("rate", "heap", "verdict"),
    [
        (lambda second: 200_000 - 3500 * second, lambda second, requests: 80 * requests, "fail"),
        (lambda second: 10 * 1.08**second, lambda second, requests: 10**6 * second, "fail"),
        (
            lambda second: 200_000 - 3500 * second,
            lambda second, _: 10**8 * (1 - 0.95**second),
            "inconclusive",
        ),
    ],
    ids=["leak by request, host slows", "leak by time, host speeds up", "cache, host slows"],
)
def test_a_change_of_speed_does_not_make_a_leak_look_like_a_cache(rate, heap, verdict):
    sent = accumulate(round(rate(second)) for second in range(40))
    points = [
        Point(t_s=t, requests=n, usage=Usage(rss_bytes=10**8, heap_bytes=10**7 + round(heap(t, n))))
        for t, n in enumerate(sent)
    ]
    assert judge_memory(points).verdict == verdict


def test_max_growth_sets_the_allowance():
    verdicts = [
        judge_memory(trace("leak-64B-cpu"), Allowance(bytes=n, per="request")).verdict for n in (60, 100)
    ]
    assert verdicts == ["fail", "pass"]


def test_a_short_run_says_how_much_more_it_takes():
    assert "15 more intervals (about 15 s)" in judge_memory(made(5, lambda i: 0)).message
    found = judge_memory(made(60, lambda i: 0, per_interval=10))
    assert (found.verdict, "410 more requests" in found.message) == ("inconclusive", True)


def test_an_arena_that_is_still_stepping_is_not_called_a_leak():
    found = judge_memory(trace("clean-cpu-arena-steps", 60))
    assert (found.verdict, found.more_s) == ("inconclusive", pytest.approx(60, abs=2))


@given(st.integers(0, 59), st.integers(10**6, 10**9))
def test_one_step_is_never_a_leak_and_passes_once_it_has_held(at, height):
    found = judge_memory(made(60, lambda i: height * (i >= at)))
    assert found.verdict == ("pass" if at <= 54 else "inconclusive")
    assert ("apart from one step" in found.message) == (30 <= at <= 54)


@pytest.mark.parametrize("heap", [True, False], ids=["heap", "resident alone"])
@pytest.mark.parametrize("name", growth.LEAKS)
def test_no_shape_of_leak_passes(name, heap):
    runs = [growth.replay(growth.LEAKS[name], seed, heap=heap) for seed in range(10)]
    assert "pass" not in [judge_memory(run).verdict for run in runs]


@pytest.mark.parametrize("name", growth.BOUNDED)
def test_no_shape_of_bounded_growth_fails(name):
    runs = [
        growth.replay(growth.BOUNDED[name], n, periods=random.Random(n).uniform(1.1, 15)) for n in range(30)
    ]
    assert "fail" not in [judge_memory(run).verdict for run in runs]


@pytest.mark.parametrize(
    ("heap", "said"),
    [
        (lambda i: 200_000_000 * max(0, i - 48), "in the last"),
        (lambda i: 50 * 2**20 * (i // 7), "native heap grows by"),
        (lambda i: 10**6 * (i % 13) + 10**6 * i, "beneath swings"),
    ],
)
def test_a_leak_that_is_not_a_straight_line_fails(heap, said):
    found = judge_memory(made(60, heap))
    assert (found.verdict, said in found.message) == ("fail", True)


def test_a_pass_gives_a_bound_that_is_above_the_growth_and_under_the_allowance():
    found = judge_memory(made(60, lambda i: 1000 * i, per_interval=100))
    assert (found.verdict, found.per_request) == ("pass", 10)
    assert 10 < found.at_most["request"] < 32
    assert "at most 12 B a request" in found.message


def test_a_gauge_too_coarse_to_tell_says_how_long_would_do():
    def flat(count):
        usage = Usage(rss_bytes=10**8)
        return judge_memory([Point(t_s=10 * i, requests=1000 * i, usage=usage) for i in range(count)])

    short = flat(30)
    assert (short.verdict, "could hide" in short.message) == ("inconclusive", True)
    assert flat(30 + round(short.more_s / 10)).verdict == "pass"


@pytest.mark.parametrize("reading", [0, None])
def test_a_gauge_that_reads_nothing_proves_nothing(reading):
    points = made(60, lambda i: 0, threads=lambda i: reading)
    assert "reads nothing" in judge_count(points, "threads").message
    points[-1] = replace(points[-1], usage=replace(points[-1].usage, device_bytes=0))
    assert judge_memory(points).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("threads", "verdict"),
    [
        (lambda i: 4 + max(0, i - 50), "fail"),
        (lambda i: 4 + 8 * (i // 9), "fail"),
        (lambda i: 4 + i // 25, "inconclusive"),
        (lambda i: 4 + 8 * (i > 40), "pass"),
        (lambda i: 4 + i % 7, "pass"),
        (lambda i: 4 + i % 7 + i // 3, "fail"),
    ],
)
def test_counts_are_held_to_the_same_proof(threads, verdict):
    assert judge_count(made(60, lambda i: 0, threads=threads), "threads").verdict == verdict


def test_resident_memory_may_wander_beside_a_flat_heap_but_not_creep():
    def judged(pages):
        usages = (Usage(rss_bytes=10**8 + 4096 * pages(i), heap_bytes=10**7) for i in range(60))
        return judge_memory(
            [Point(t_s=i, requests=100 * i, usage=each) for i, each in enumerate(usages)]
        ).verdict

    assert (judged(lambda i: 16 * (i // 12)), judged(lambda i: 2 * i)) == ("pass", "inconclusive")


def test_device_memory_that_leaks_in_pages_fails():
    points = [
        replace(point, usage=replace(point.usage, device_bytes=2**30 + 2**21 * (i // 4)))
        for i, point in enumerate(made(60, lambda i: 0))
    ]
    assert (judge_memory(points).verdict, judge_memory(points).measure) == ("fail", "device_bytes")


def test_a_fast_neighbour_does_not_dilute_a_leak():
    def sent(requests):
        return SessionPoint(p50_s=1.0, p99_s=1.0, throughput_per_s=1.0, errors=0, requests=requests)

    points = [
        replace(point, sessions={"fast": sent(99_950 * (i + 1)), "slow": sent(50 * (i + 1))})
        for i, point in enumerate(made(60, lambda i: 100_000 * i, per_interval=100_000))
    ]
    soak = SoakResult(
        duration_s=60, interval_s=1, series=points, allowance=Allowance(bytes=64, per="request")
    )
    assert judge_leaks(soak)["memory"].verdict == "inconclusive"
    soak.alone = {"fast": made(24, lambda i: 0), "slow": made(24, lambda i: 100_000 * i, per_interval=50)}
    found = judge_leaks(soak)["memory"]
    assert (found.verdict, found.sessions, found.per_request) == ("fail", ["slow"], 2000)
    soak.alone = {"fast": made(24, lambda i: 1000 * i), "slow": made(24, lambda i: 0, per_interval=50)}
    assert judge_leaks(soak)["memory"].verdict == "pass"


def test_a_restart_does_not_hide_a_leak():
    lives = made(30, lambda i: 10**6 * i, life=0) + made(40, lambda i: 0, life=1)
    assert judge_memory(lives).verdict == "fail"


def test_rising_threads_leak():
    assert judge_count(made(60, lambda i: 0, threads=lambda i: 4 + i // 5), "threads").verdict == "fail"


@pytest.mark.parametrize(
    ("cycles", "heap", "verdict"),
    [
        (200, lambda i: 10**5 * min(i, 99), "pass"),
        (60, lambda i: 10**5 * i, "inconclusive"),
        (200, lambda i: 10**5 * i, "fail"),
        (30, lambda i: 10**7 * i, "fail"),
    ],
)
def test_growth_per_cycle_is_given_time_to_settle(cycles, heap, verdict):
    assert judge_memory(made(cycles, heap), by_cycle=True).verdict == verdict


@given(st.integers(1, 3000))
def test_a_series_stays_bounded_and_loses_no_interval_or_error(count):
    points = []
    session = SessionPoint(p50_s=1.0, p99_s=2.0, throughput_per_s=3.0, errors=1)
    for point in made(count, lambda i: i, sessions={"s": session}):
        series.append(points, point)
    assert len(points) <= series.MOST_POINTS
    assert sum(p.intervals for p in points) == sum(p.sessions["s"].errors for p in points) == count
    assert points[-1].t_s == count


def diagnosed(points, **fields):
    soak = SoakResult(duration_s=points[-1].t_s, interval_s=1, elapsed_s=points[-1].t_s)
    for point in points:
        series.append(soak.series, point)
    case = CaseResult(soak=soak, sessions={"s": SessionResult()}, **fields)
    diagnose(case, soak)
    return [finding.code for finding in case.findings]


def test_rare_stalls_late_in_a_long_soak_are_not_drift():
    def with_latency(point):
        p50_s = 1.0 if point.t_s > 10_000 and point.t_s % 64 == 0 else 0.001
        session = SessionPoint(p50_s=p50_s, p99_s=p50_s, throughput_per_s=100, errors=0)
        return replace(point, sessions={"s": session})

    assert not diagnosed(list(map(with_latency, made(20_000, lambda i: 0))), window_s=20_000)


def test_a_soak_spent_in_pauses_says_so():
    assert diagnosed(made(60, lambda i: 0), window_s=30) == ["mostly_paused"]
