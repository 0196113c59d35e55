"""The CPU time to read a long graph and plan its inputs, beside that of another checkout.

python benchmarks/planning.py [OTHER_CHECKOUT]

The other checkout must have `orchestra/_inputs` and `orchestra/_graph`, as 0.3.0 and later do.
"""

import statistics
import subprocess
import sys

import numpy as np
import onnx

import harness

NODES = (12_500, 50_000, 200_000)
ROUNDS = 3
MEASURE = """
import sys, time
from orchestra._config.schema import SessionConfig
from orchestra._inputs.plan import plan_inputs
from orchestra._graph.model import read_model
config, start = SessionConfig(model=sys.argv[1]), time.process_time()
plan_inputs(read_model(sys.argv[1]), config)
print(time.process_time() - start)
"""


def long_model(count):
    """Blocks in which every node passes on the free axes, so that none can be skipped."""
    node, nodes, x = onnx.helper.make_node, [], "x"
    for n in range(count // 5):
        nodes += [
            node("MatMul", [x, "w"], [f"a{n}"]),
            node("Shape", [x], [f"s{n}"]),
            node("Transpose", [f"a{n}"], [f"t{n}"], perm=[1, 0, 2]),
            node("Reshape", [f"t{n}", f"s{n}"], [f"r{n}"]),
            node("Add", [x, f"r{n}"], [x := f"x{n}"]),
        ]
    ends = [[onnx.helper.make_tensor_value_info(name, 1, ["batch", "length", 8])] for name in ("x", x)]
    weight = onnx.numpy_helper.from_array(np.eye(8, dtype="f"), "w")
    onnx.save(
        onnx.helper.make_model(onnx.helper.make_graph(nodes, "long", *ends, [weight])),
        harness.WORK / "long.onnx",
    )
    return harness.WORK / "long.onnx"


def main():
    checkouts = [harness.HERE.parent, *sys.argv[1:]]
    for count in NODES:
        command = [sys.executable, "-c", MEASURE, long_model(count)]
        rounds = [
            [float(subprocess.check_output(command, cwd=each)) for each in checkouts] for _ in range(ROUNDS)
        ]
        line = f"{count:>7,} nodes: {statistics.median(times[0] for times in rounds):.2f} s"
        if len(checkouts) > 1:
            line += f", {statistics.median(times[0] / times[1] for times in rounds):.2f} times the other's"
        print(line, flush=True)


if __name__ == "__main__":
    main()
