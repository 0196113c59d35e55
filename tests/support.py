"""Driving the real command, on tiny models."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx
import psutil
import tomli_w

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "orchestra"]

RELU = "(float[N,4] x) => (float[N,4] y) { y = Relu(x) }"
SQUARE = "(float[N,2] x) => (float[N,2] y) { y = Mul(x, x) }"


def write_model(path, graph=RELU, opset=17):
    """`graph` is ONNX's text format, from the signature on."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'
    onnx.save(onnx.parser.parse_model(f"{header} g {graph}"), path)
    return path


def worker_of(core):
    """On Windows each interpreter is the child of a launcher, which has the same command line."""
    family = psutil.Process(core.pid).children(recursive=True)
    workers = [each for each in family if "orchestra._worker.main" in each.cmdline()]
    return next(each for each in workers if not set(each.children()) & set(workers))


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def result(self):
        return json.loads(self.stdout)

    @property
    def case(self):
        return self.result["cases"][0]

    @property
    def session(self):
        return next(iter(self.case["sessions"].values()))

    @property
    def findings(self):
        return self.result["findings"] + [f for case in self.result["cases"] for f in case["findings"]]

    def said(self, code):
        """The text of every finding with this code."""
        return "\n".join(
            f"{f['key']}: {f['message']} {f['hint']}" for f in self.findings if f["code"] == code
        )

    def expect(self, status):
        assert self.status == status, f"{self.stderr}\n{self.stdout[:2000]}"
        assert "Traceback" not in self.stderr
        return self


class Project:
    """A user's folder."""

    def __init__(self, folder):
        self.folder = folder

    def model(self, graph=RELU, name="model.onnx", opset=17):
        return write_model(self.folder / name, graph, opset).name

    def config(self, name="config.toml", **tables):
        (self.folder / name).write_text(tomli_w.dumps(tables), encoding="utf-8")
        return name

    def orchestra(self, *arguments, timeout=240):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.folder, **(pipes | options))

    def run(self, graph=RELU, *, run=None, command="run", flags=(), opset=17, **session):
        """One session, named `s`, for twenty requests unless `run` says otherwise."""
        if "model" not in session:
            session["model"] = self.model(graph, opset=opset)
        config = self.config(run=run or {"requests": 20}, sessions={"s": session})
        return self.orchestra(command, config, "--json", *flags)
