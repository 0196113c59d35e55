"""A seeded slice of `benchmarks/verdicts.py`: right answers pass, and large faults do not."""

import os
import re
import subprocess
import sys

import pytest

from rig.cache import ahead_of
from support import ROOT


@pytest.mark.slow
def test_no_right_answer_fails_and_no_large_fault_passes(openvino):
    command = [sys.executable, ROOT / "benchmarks/verdicts.py", "--seeds", "1", "--no-polygraphy"]
    command += ["--model", "minilm", "minilm-int8", "--provider", "cpu", "openvino", "openvino-bf16"]
    environment = os.environ | {"PYTHONPATH": ahead_of("PYTHONPATH", ROOT / "tests")}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    pairs = 4 if "this CPU has no bf16" in done.stdout else 6
    assert f"{pairs} of {pairs} right answers pass, 0 fail; 0 large faults missed" in done.stdout
    planted, large = re.search(r"\| all \| (\d+) \| \d+ \| \d+ \| (\d+) \|", done.stdout).groups()
    assert int(planted) >= pairs * 13
    assert int(large) > int(planted) / 3
