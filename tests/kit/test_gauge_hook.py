"""A stranger's gauges, from the hook to everything that shows them."""

import socket
import time
import urllib.request

import pytest

from support import RELU

METERED = """
@hookimpl
@contextlib.contextmanager
def orchestra_open_gauges(plan):
    yield [
        Gauge(name="power", source="Acme 1", read=lambda: 12 * time.perf_counter(), cumulative=True),
        Gauge(name="temperature", source="Acme 1", read=lambda: 55),
        Gauge(name="utilisation", source="Acme 1", read=lambda: 0.5, whole_device=False),
        Gauge(name="clock", source="Acme 1", read=lambda: None),
        Gauge(name="memory", source="Acme 1", read=lambda: 1 / 0),
    ]
"""


def test_gauges_reach_the_result_the_screen_and_thresholds(project, install):
    install(METERED)
    require = ["power.mean < 15W", "temperature.max < 50C", "clock.min > 1GHz", "energy < 1J"]
    outcome = project.run(
        run={"duration": 2.5}, provider="acme", rate=100, require=require, flags=["-v"]
    ).expect(1)
    gauges, session = outcome.case["gauges"], outcome.session
    assert {name: (g["unit"], g["source"], round(g["mean"], 1)) for name, g in gauges.items()} == {
        "power": ("W", "Acme 1", pytest.approx(12, rel=0.1)),
        "temperature": ("°C", "Acme 1", 55),
        "utilisation": ("share", "Acme 1", 0.5),
    }
    assert [each["verdict"] for each in session["thresholds"]] == ["pass", "fail", "inconclusive", "pass"]
    assert session["energy_per_request_j"] == pytest.approx(12 / session["throughput_per_s"], rel=0.1)
    assert "the memory gauge of Acme 1 raised ZeroDivisionError" in outcome.said("gauge_failed")
    assert "Acme 1 (this run's share): utilisation 50%" in outcome.stderr


@pytest.mark.parametrize(
    "fault", ["raise OSError('no driver')", pytest.param("os._exit(7)", marks=pytest.mark.slow)]
)
def test_a_hook_that_fails_costs_only_the_gauges(project, install, fault):
    install(f"@hookimpl\ndef orchestra_open_gauges():\n    {fault}")
    outcome = project.run(run={"duration": 0.5}, provider="acme", rate=100).expect(0)
    assert outcome.said("gauge_failed")
    assert (outcome.case["gauges"], outcome.session["verify"]["verdict"]) == ({}, "pass")


@pytest.mark.slow
def test_a_soak_serves_and_charts_them(project, install):
    install(METERED)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    session = {"model": project.model(RELU), "provider": "acme", "rate": 50}
    config = project.config(
        run={"duration": 90}, soak={"interval": 0.5, "metrics": address}, sessions={"s": session}
    )
    core, journal = project.start("run", config, "--out", "out"), project.folder / "out" / "events.jsonl"
    text, opener = b"", urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while b"orchestra_device_power_watts" not in text:
        assert core.poll() is None, core.communicate()
        time.sleep(0.3)
        if journal.exists():
            text = opener.open(f"http://{address}/metrics").read()
    core.terminate()
    core.communicate()
    assert b'orchestra_device_temperature_celsius{scope="device",source="Acme 1"} 55.0' in text
    assert b"orchestra_device_clock" not in text
    assert "Acme 1: power" in project.orchestra("report", "out", "--format", "html").stdout
