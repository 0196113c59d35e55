import subprocess
import sys

import pytest

from support import ROOT

MISTAKES = [
    "await child.call(worker.Lod(job))",
    "await child.call(worker.Load(jbo=job))",
    "(await child.call(worker.Load(job))).lod_s",
    "Result(verdict='banana')",
    "Result().verdict == 'passed'",
]
PROGRAM = """from orchestra._link.child import Child
from orchestra._protocol import worker
from orchestra._protocol.sessions import SessionJob
from orchestra._result.run import Result
async def use(child: Child, job: SessionJob) -> None:
    (await child.call(worker.Load(job))).load_s
"""


@pytest.mark.slow
def test_a_misspelt_command_argument_or_verdict_fails_mypy(tmp_path):
    path = tmp_path / "mistakes.py"
    path.write_text(PROGRAM + "".join(f"    {line}\n" for line in MISTAKES), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "mypy", path], cwd=ROOT, capture_output=True, text=True, check=False
    )
    lines = {
        int(line.split("mistakes.py:")[1].split(":")[0])
        for line in done.stdout.splitlines()
        if ": error:" in line
    }
    first = PROGRAM.count("\n") + 1
    assert lines == set(range(first, first + len(MISTAKES))), done.stdout
