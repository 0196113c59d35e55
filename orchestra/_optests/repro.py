"""The script of a bug report."""

from string import Template

SCRIPT = Template(r"""# Shows a provider's fault. It needs numpy, onnx and ONNX Runtime.
# It exits with 0 only if the provider gives the answer in test_data_set_0.
$header
from os import chdir, path

chdir(path.dirname(path.abspath(__file__)))

$session
import numpy as np
import onnx


def read(role, index):
    return onnx.numpy_helper.to_array(onnx.load_tensor(f"test_data_set_0/{role}_{index}.pb"))


[(name, session)] = sessions.items()
inputs = {entry.name: read("input", index) for index, entry in enumerate(session.get_inputs())}
for key, value in inputs.items():
    print(f"input {key}:\n{value}")
wrong = []
answer = session.run(None, inputs, run_options[name])
for index, (entry, actual) in enumerate(zip(session.get_outputs(), answer)):
    if not path.exists(f"test_data_set_0/output_{index}.pb"):
        continue
    expected = read("output", index)
    print(f"output {entry.name}, from the provider:\n{actual}\noutput {entry.name}, expected:\n{expected}")
    rtol, atol = $limits.get(entry.name, (1e-3, 1e-5))
    if actual.shape != expected.shape:
        wrong.append(entry.name)
    elif expected.dtype.kind == "f" or atol >= 1:
        if not np.allclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True):
            wrong.append(entry.name)
    elif not np.array_equal(actual, expected):
        wrong.append(entry.name)
raise SystemExit(f"wrong: {', '.join(wrong)}" if wrong else 0)
""")
