"""The barest Python loop over the compiled binding call: `bare_loop.py MODEL LANES SECONDS`."""

import json
import os
import sys
import threading
from functools import partial
from time import perf_counter

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import onnxruntime as ort


def open_session(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bound_request(session):
    binding = session.io_binding()
    (x,), (y,) = session.get_inputs(), session.get_outputs()
    values = [np.random.default_rng(0).uniform(-1, 1, tensor.shape).astype("f") for tensor in (x, y)]
    values = [ort.OrtValue.ortvalue_from_numpy(value) for value in values]
    binding.bind_ortvalue_input(x.name, values[0])
    binding.bind_ortvalue_output(y.name, values[1])
    request = partial(session._sess.run_with_iobinding, binding._iobinding, ort.RunOptions())
    request.buffers = values
    return request


def lane(session, samples, seconds, gate):
    request = bound_request(session)
    run, (bound, options) = request.func, request.args
    clock, record = perf_counter, samples.append
    for length in (seconds / 10, seconds):
        samples.clear()
        gate.wait()
        ended = clock()
        deadline = ended + length
        while ended < deadline:
            started = clock()
            run(bound, options)
            ended = clock()
            record(ended - started)


def main(model, lanes, seconds):
    session = open_session(model)
    samples, gate = [[] for _ in range(lanes)], threading.Barrier(lanes)
    threads = [threading.Thread(target=lane, args=(session, own, seconds, gate)) for own in samples]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    every = np.concatenate(samples)
    print(json.dumps({"latency_s": {"p50": np.median(every)}, "throughput_per_s": every.size / seconds}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
