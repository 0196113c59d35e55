"""The loop's stated cost, over its real gap to a C loop in the same process: `loop_cost.py [ROUNDS]`.

Bursts of the two alternate, so the figure holds on a loaded host. It needs a C compiler.
"""

import ctypes
import statistics
import subprocess
import sys
from ctypes import byref, c_int, c_long, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

import numpy as np

import harness

REQUESTS = 500
LOOP = """
#include <time.h>
typedef void *(*Run)(void *, void *, void *);
void loop(Run run, void *session, void *options, void *binding, long count) {
  struct timespec now;
  while (count--) {
    clock_gettime(CLOCK_MONOTONIC, &now);
    run(session, options, binding);
    clock_gettime(CLOCK_MONOTONIC, &now);
  }
}
"""
# Places in the C API's table of functions, which only ever grows at its end.
PLACES = {
    "CreateEnv": 3,
    "CreateSession": 7,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "CreateRunOptions": 39,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
    "RunWithBinding": 133,
    "CreateIoBinding": 134,
    "BindInput": 136,
    "BindOutput": 137,
}
X, Y = np.ones((1, 4), "f"), np.zeros((1, 4), "f")


def native_burst(model):
    import onnxruntime as ort

    library = ctypes.CDLL(str(next(Path(ort.__file__).parent.glob("capi/libonnxruntime.*"))))
    library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_int))
    table = library.OrtGetApiBase()[0](23)

    def call(name, *arguments):
        if ctypes.CFUNCTYPE(c_void_p)(table[PLACES[name]])(*arguments):
            raise RuntimeError(f"{name} failed")

    def create(name, *arguments):
        made = c_void_p()
        call(name, *arguments, byref(made))
        return made

    options = create("CreateSessionOptions")
    call("SetIntraOpNumThreads", options, 1)
    session = create("CreateSession", create("CreateEnv", 3, b"bench"), bytes(model), options)
    binding, memory = create("CreateIoBinding", session), create("CreateCpuMemoryInfo", 0, 0)
    for bind, name, array in (("BindInput", b"x", X), ("BindOutput", b"y", Y)):
        data = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        value = create("CreateTensorWithDataAsOrtValue", memory, *data, array.ctypes.shape, c_size_t(2), 1)
        call(bind, binding, name, value)
    built = harness.WORK / "loop.so"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", built], input=LOOP.encode(), check=True
    )
    run = c_void_p(table[PLACES["RunWithBinding"]])
    return partial(
        ctypes.CDLL(str(built)).loop, run, session, create("CreateRunOptions"), binding, c_long(REQUESTS)
    )


def our_burst(model):
    import onnxruntime as ort

    from orchestra._runtime.fastpath import bound_run
    from orchestra._worker.load.lanes import Lane
    from orchestra._worker.load.pacing import Halt

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(Y))
    lane = Lane("bench")
    lane.add("", SimpleNamespace(request=bound_run(session, binding, ort.RunOptions(), has_entries=False)))
    return partial(lane.send_back_to_back, range(REQUESTS), Halt())


def seconds_a_request(burst):
    started = perf_counter()
    burst()
    return (perf_counter() - started) / REQUESTS


def main(rounds=300):
    from orchestra._worker.load.lanes import loop_cost_s

    model = harness.tiny_model()
    contenders = {
        "native": partial(seconds_a_request, native_burst(model)),
        "ours": partial(seconds_a_request, our_burst(model)),
        "stated": loop_cost_s,
    }
    found = harness.interleave(contenders, rounds)
    gaps = [ours - native for ours, native in zip(found["ours"], found["native"], strict=True)]
    for name, seconds in {**found, "gap": gaps}.items():
        print(f"{name}: {statistics.median(seconds) * 1e6:.2f} µs a request")
    print(f"stated over the gap: {harness.ratio(found['stated'], gaps)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
