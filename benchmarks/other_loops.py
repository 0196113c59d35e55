"""The usual Python routes: `other_loops.py session.run|polygraphy MODEL SECONDS [DIMENSION SIZE]...`.

With 0 seconds it sends ten requests, as the bare script that start-up is compared with.
"""

import json
import os
import sys
from time import perf_counter

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort


def main(route, model, seconds, *dims):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    for name, size in zip(dims[::2], dims[1::2], strict=True):
        options.add_free_dimension_override_by_name(name, int(size))
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {
        x.name: np.ones(x.shape, np.int64 if "int" in x.type else np.float32) for x in session.get_inputs()
    }

    def plain():
        started = perf_counter()
        session.run(None, feed)
        return perf_counter() - started

    def polygraphy():
        runner.infer(feed)
        return runner.last_inference_time()

    if route == "polygraphy":
        from polygraphy.backend.onnxrt import OnnxrtRunner

        runner = OnnxrtRunner(session)
        runner.activate()
    request = polygraphy if route == "polygraphy" else plain
    deadline, samples = perf_counter() + float(seconds), []
    while len(samples) < 10 or perf_counter() < deadline:
        samples.append(request())
    print(json.dumps({"latency_s": {"p50": sorted(samples)[len(samples) // 2]}}))
    if route == "polygraphy":
        runner.deactivate()


if __name__ == "__main__":
    main(*sys.argv[1:])
