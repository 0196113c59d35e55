"""Two lanes against one on the real CUDA provider, over stand-in libraries whose work overlaps fully."""

import os
from functools import partial

import harness
import rig

os.environ |= {"LD_LIBRARY_PATH": str(rig.cuda_stubs()), "STUB_WORK_MS": "20"}
FLAGS = ["--provider", "cuda", "--requests", 40, "--set", f"python={rig.interpreter('gpu')}"]


def p50_s(memory, lanes):
    keys = ["--set", "verify=false", "--set", f"memory={memory}", "--set", f"concurrency={lanes}"]
    return harness.orchestra_session(harness.square_model(), *FLAGS, *keys)["latency_s"]["p50"]


for memory in ("host", "pinned", "device"):
    found = harness.interleave({lanes: partial(p50_s, memory, lanes) for lanes in (1, 2)}, rounds=3)
    print(
        f"{memory}: two lanes over one {harness.ratio(found[2], found[1])}; one {min(found[1]) * 1e3:.1f} ms"
    )
