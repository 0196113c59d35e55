"""Cut a folder of onnxruntime-genai's builder into an NPU pipeline, with Olive's own passes.

python olive_export.py PACKAGES SOURCE TARGET
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

LAYERS = 30

packages, source, target = map(Path, sys.argv[1:])
sys.path.append(str(packages))
# Olive sends a heartbeat before it reads its own switch, unless it finds itself in CI.
os.environ |= {"CI": "1", "OLIVE_DISABLE_TELEMETRY": "1"}

from olive.model import ONNXModelHandler  # noqa: E402
from olive.passes.olive_pass import create_pass_from_dict  # noqa: E402
from olive.passes.onnx.graph_surgeries import GraphSurgeries  # noqa: E402
from olive.passes.onnx.split import SplitModel  # noqa: E402
from olive.passes.onnx.static_llm import StaticLLM  # noqa: E402

splits = {"model.embed_tokens": 0, **{f"model.layers.{n}": 1 for n in range(LAYERS + 1)}, "lm_head": 2}
passes = {
    GraphSurgeries: {"surgeries": [{"surgeon": "AttentionMaskToSequenceLengths"}]},
    SplitModel: {"split_assignments": splits},
    StaticLLM: {"batch_size": 1, "context_length": 64},
}
files = [str(path) for path in source.iterdir() if path.suffix in (".json", ".jinja")]
model = ONNXModelHandler(source / "model.onnx", model_attributes={"additional_files": files})
with tempfile.TemporaryDirectory() as scratch:
    for kind, options in passes.items():
        folder = Path(scratch, kind.__name__)
        model = create_pass_from_dict(kind, options, disable_search=True).run(model, str(folder))
    shutil.copytree(folder, target, dirs_exist_ok=True)
