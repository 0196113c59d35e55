import hashlib
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest

FETCH = """
from orchestra._graph.model import read_model
from orchestra._models.companions import files_of
from orchestra._models.hub import commit_of
from orchestra._models.sources import fetch
from orchestra._base.findings import RefusedError
for source in ("hf:owner/repo/onnx/e.onnx", "hf:owner/repo@v1/onnx/e.onnx"):
    model = read_model(fetch(source))
    print([file.name for file in model.files], commit_of(source, model.info.path))
    assert {file.resolve().parent for file in model.files} == {model.files[0].parent.resolve()}
for source in ("hf:owner/repo/absent.onnx", "hf:owner/absent/e.onnx", "hf:owner/mirrored/m.onnx"):
    try:
        fetch(source)
    except RefusedError as error:
        print(error)
read = lambda source: read_model(fetch(source))
for _ in range(2):
    files = files_of("hf:owner/repo/onnx/e.onnx", read, {})
print([file.relative_to(files[0].parent).name for file in files if file.is_file()])
try:
    files_of("hf:owner/repo/onnx/e.onnx", read, {"prompt": "Hello"})
except RefusedError as error:
    print(error)
"""


def test_hub_models_come_with_their_weights_and_misses_are_explained(relu, tmp_path):
    relu.proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, "float32"), "w"))
    onnx.save(relu.proto, tmp_path / "e.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)

    (tmp_path / "top.json").write_text("{}", "utf-8")
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            file = tmp_path / self.path.rpartition("/onnx/")[2].lstrip("/")
            if self.path.endswith("a/config.json"):
                file = tmp_path / "top.json"
            content = file.read_bytes() if file.is_file() else b""
            status = 200 if content else 404
            self.send_response(403 if "tokenizer" in self.path else status)
            if not content and not re.search("tokenizer|mirrored", self.path):
                self.send_header("X-Error-Code", "EntryNotFound" if "/repo/" in self.path else "RepoNotFound")
            self.send_header("X-Repo-Commit", "b" * 40 if re.search("/(v1|b{40})/", self.path) else "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", FETCH]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=60)
        server.shutdown()
    assert f"['e.onnx', 'w.bin'] {'a' * 40}" in done.stdout, done.stderr
    assert f"['e.onnx', 'w.bin'] {'b' * 40}" in done.stdout
    assert "no such file" in done.stdout
    assert "no such repository" in done.stdout
    assert "owner/mirrored: the Hub has no such file" in done.stdout  # A bare 404 is an answer too.
    assert "['e.onnx', 'w.bin', 'config.json']" in done.stdout, done.stderr
    assert sum(path.endswith("onnx/config.json") for path in asked) == 1  # Its absence is remembered.
    assert "cannot fetch onnx/tokenizer.json" in done.stdout  # A failure is not an absence.


@pytest.mark.slow
def test_a_hub_model_with_external_weights_runs_on_openvino(project, openvino, tmp_path, monkeypatch):
    commit, repository = "c" * 40, tmp_path / "hub" / "models--owner--repo"
    snapshot, blobs = repository / "snapshots" / commit, repository / "blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    graph = "g (float[1,4] x) => (float[1,4] y) { y = MatMul(x, w) }"
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {graph}')
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype="float32"), "w"))
    onnx.save(proto, blobs / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    for name in ("m.onnx", "w.bin"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"blob-{name}"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = project.run(model=f"hf:owner/repo@{commit}/m.onnx", provider="openvino", device="CPU").expect(0)
    assert done.session["model_revision"] == commit
