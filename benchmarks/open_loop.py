"""Open-loop load, beside MLPerf LoadGen's Server scenario: `open_loop.py [ROUNDS]`.

It needs `mlcommons-loadgen`, and `PYTHONPATH=tests` for the C provider that plants the stall.
"""

import queue
import re
import statistics
import sys
import threading

import harness
import rig

RATE = 1000
SECONDS = 3
LIMIT_S = 0.002  # On p90: on a shared host, p99 mostly measures the neighbours.


def loadgen(model, rate, seconds):
    """Its latencies at one rate, served by one thread through the same compiled call as Orchestra's."""
    import mlperf_loadgen as lg

    import bare_loop

    request, waiting = bare_loop.bound_request(bare_loop.open_session(str(model))), queue.SimpleQueue()

    def serve():
        while (query := waiting.get()) is not None:
            request()
            lg.QuerySamplesComplete([lg.QuerySampleResponse(query, 0, 0)])

    def issue(queries):
        for query in queries:
            waiting.put(query.id)

    for _ in range(2000):
        request()
    server = threading.Thread(target=serve)
    server.start()
    settings, log = lg.TestSettings(), lg.LogSettings()
    settings.scenario, settings.mode = lg.TestScenario.Server, lg.TestMode.PerformanceOnly
    settings.server_target_qps, settings.min_duration_ms, settings.min_query_count = rate, seconds * 1000, 100
    log.log_output.outdir, log.enable_trace = str(harness.WORK), False
    system, samples = (
        lg.ConstructSUT(issue, lambda: None),
        lg.ConstructQSL(1, 1, lambda _: None, lambda _: None),
    )
    lg.StartTestWithLogSettings(system, samples, settings, log)
    waiting.put(None)
    server.join()
    lg.DestroyQSL(samples)
    lg.DestroySUT(system)
    summary = (harness.WORK / "mlperf_log_summary.txt").read_text(encoding="utf-8")
    return {
        f"p{p}": int(re.search(rf"{p}\.00 percentile latency.*: (\d+)", summary)[1]) / 1e9 for p in (50, 90)
    }


def loadgen_search(model):
    low, high = 0, 16_000  # Above what one thread can serve at 80 µs.
    for _ in range(7):
        rate = (low + high) / 2
        # As in Orchestra's search, a rate that fails gets a second try.
        passed = any(loadgen(model, rate, 1)["p90"] < LIMIT_S for _ in range(2))
        low, high = (rate, high) if passed else (low, rate)
    return low


def orchestra_search(model):
    flags = ["--duration", 1, "--set", "rate=search", "--set", f"require=p90 < {LIMIT_S}s"]
    return harness.orchestra_session(model, *flags)["pacing"]["highest_rate_per_s"]


def spread(values, scale):
    return f"{statistics.median(values) * scale:.0f} ({min(values) * scale:.0f} to {max(values) * scale:.0f})"


def main(rounds=5):
    model, paced = harness.matmul_model(), ["--duration", SECONDS, "--set", f"rate={RATE}"]
    found = harness.interleave(
        {
            "orchestra": lambda: harness.orchestra_session(model, *paced),
            "loadgen": lambda: loadgen(model, RATE, SECONDS),
        },
        rounds,
    )
    ours = found["orchestra"]
    print("rate:", [round(session["throughput_per_s"], 1) for session in ours])
    for part in ("lag_s", "service_s"):
        print(f"median {part}, µs:", spread([session["pacing"][part]["p50"] for session in ours], 1e6))
    for name in ("p50", "p90"):
        figures = [session["latency_s"][name] for session in ours], [run[name] for run in found["loadgen"]]
        print(
            f"{name}, µs: Orchestra {spread(figures[0], 1e6)}, LoadGen {spread(figures[1], 1e6)}", flush=True
        )

    stall = [
        f"library={rig.test_provider_library()}",
        "raw_options.stall_after=500",
        'run.warmup="10 requests"',
    ]
    flags = [*paced, "--provider", "generic", *(f"--set={setting}" for setting in stall)]
    print(
        "p99 with a one-second stall:",
        harness.orchestra_session(harness.square_model(), *flags)["latency_s"]["p99"],
    )

    searches = {"Orchestra": lambda: orchestra_search(model), "LoadGen": lambda: loadgen_search(model)}
    for name, rates in harness.interleave(searches, max(3, rounds // 2)).items():
        print(f"highest rate with p90 < {LIMIT_S} s: {name} {spread(rates, 1)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
