import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._judge.conclusion import conclude
from orchestra._judge.thresholds import parse_threshold
from orchestra._result.gauges import GaugeResult, merged
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.soak import Point, SessionPoint, SoakResult, Usage


def gauge(name, value, sessions=("s",), seconds=1.0, source="GPU.0"):
    figures = dict.fromkeys(["least", "mean", "greatest"], value)
    return GaugeResult(
        name=name, unit="", source=source, whole_device=True, sessions=sessions, seconds=seconds, **figures
    )


def session(rate, **fields):
    return SessionResult(device="GPU", throughput_per_s=rate, latency_s={"mean": 0.01}, **fields)


def said(case, code):
    conclude(case)
    return " ".join(finding.message for finding in case.findings if finding.code == code)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("power.mean < 15W", 15),
        ("power.max < 500 mw", 0.5),
        ("energy < 250uJ", 250e-6),
        ("clock.min > 1.2 GHz", 1.2e9),
        ("clock.min > 800MHz", 8e8),
        ("temperature.max < 80 °C", 80),
        ("utilisation.mean > 50%", 0.5),
        ("memory.max < 2GB", 2**31),
    ],
)
def test_a_limit_is_read_in_its_gauges_unit(text, limit):
    assert parse_threshold(text).limit == limit


@pytest.mark.parametrize(
    ("text", "advice"),
    [("power.mean < 15", "15W"), ("power < 15W", '"power.mean"'), ("temperature.max < 170F", "80C")],
)
def test_a_limit_that_is_unclear_says_how_to_write_it(text, advice):
    with pytest.raises(ValueError, match=advice):
        parse_threshold(text)


@given(st.lists(st.tuples(st.floats(0, 1000), st.floats(0.01, 10)), min_size=1, max_size=20))
def test_the_mean_is_weighted_by_time(readings):
    total = {}
    for value, seconds in readings:
        total = merged(total, {"power": gauge("power", value, seconds=seconds)})
    values, times = zip(*readings, strict=True)
    assert (total["power"].least, total["power"].greatest) == (min(values), max(values))
    assert total["power"].mean == pytest.approx(sum(v * s for v, s in readings) / sum(times), abs=1e-6)


def test_each_session_is_judged_on_its_own_device_and_shares_its_energy():
    sessions = {
        name: session(rate, require=["power.mean < 50W"]) for name, rate in {"a": 10, "b": 30, "c": 5}.items()
    }
    gauges = {"one": gauge("power", 100, ("a", "b")), "other": gauge("power", 20, ("c",), source="CPU")}
    conclude(CaseResult(sessions=sessions, gauges=gauges))
    found = [(each.thresholds[0].verdict, each.energy_per_request_j) for each in sessions.values()]
    assert found == [("fail", 2.5), ("fail", 2.5), ("pass", 4)]


@pytest.mark.parametrize(("used", "rate", "warned"), [(0, 90, True), (0.4, 90, False), (0, 0.5, False)])
def test_a_device_that_sat_idle_while_requests_ran_is_pointed_out(used, rate, warned):
    case = CaseResult(sessions={"s": session(rate)}, gauges={"utilisation": gauge("utilisation", used)})
    assert ("GPU.0 sat idle" in said(case, "device_idle")) == warned


@pytest.mark.parametrize(
    ("slower", "hertz", "warned"), [(1.3, 1.5e9, True), (1.3, 2e9, False), (1, 1.5e9, False)]
)
def test_drift_while_the_clock_falls_is_throttling(slower, hertz, warned):
    def point(t_s):
        p50_s, clock = (slower, hertz) if t_s > 10 else (1, 2e9)
        sessions = {"s": SessionPoint(p50_s=p50_s, p99_s=p50_s, throughput_per_s=1, errors=0)}
        return Point(
            t_s=t_s, requests=t_s, usage=Usage(rss_bytes=1), sessions=sessions, gauges={"clock": clock}
        )

    soak = SoakResult(duration_s=20, interval_s=1, elapsed_s=20, series=list(map(point, range(20))))
    case = CaseResult(sessions={"s": session(1)}, soak=soak, gauges={"clock": gauge("clock", 2e9)})
    assert ("throttling: its clock fell from 2 GHz to 1.5 GHz" in said(case, "throttling")) == warned


@pytest.mark.parametrize(
    ("source", "climb", "every", "recreates", "verdict"),
    [
        ("NPU", 0, 1, False, "pass"),
        ("NPU", 2**23, 1, False, "fail"),
        ("NPU", 2**23, 2, False, "fail"),
        ("NPU", 2**23, 1, True, "fail"),
        ("NPU", 0, 10, False, "inconclusive"),
        ("CPU", 2**23, 1, False, "pass"),
    ],
)
def test_a_devices_memory_gauge_gets_the_leak_verdict(source, climb, every, recreates, verdict):
    usage = Usage(rss_bytes=10**8, heap_bytes=10**7)
    points = [
        Point(
            t_s=60 * i,
            requests=10**4 * i,
            cycles=i,
            usage=usage,
            gauges={} if i % every else {"memory": 1e9 + climb * i},
        )
        for i in range(60)
    ]
    soak = SoakResult(duration_s=3600, interval_s=60, recreates=recreates, series=points, cycle_series=points)
    case = CaseResult(
        sessions={"s": session(1)}, soak=soak, gauges={"memory": gauge("memory", 1e9, source=source)}
    )
    leak = said(case, "memory_leak")
    assert soak.diagnoses["memory"].verdict == verdict
    assert leak.startswith("NPU: device memory grows by") == (verdict == "fail")
