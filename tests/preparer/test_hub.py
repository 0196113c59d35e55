import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx

FETCH = """
from orchestra._preparer.model.graph import read_model
from orchestra._preparer.model.sources import fetch
from orchestra._base.findings import RefusedError
print([file.name for file in read_model(fetch("hf:owner/repo/onnx/e.onnx")).files])
for source in ("hf:owner/repo/absent.onnx", "hf:owner/absent/e.onnx"):
    try:
        fetch(source)
    except RefusedError as error:
        print(error)
"""


def test_hub_models_come_with_their_weights_and_misses_are_explained(relu, tmp_path):
    relu.proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, "float32"), "w"))
    onnx.save(relu.proto, tmp_path / "e.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = tmp_path / self.path.rpartition("/onnx/")[2].lstrip("/")
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if content else 404)
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound" if "/repo/" in self.path else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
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
    assert "['e.onnx', 'w.bin']" in done.stdout, done.stderr
    assert "no such file" in done.stdout
    assert "no such repository" in done.stdout
