"""Pretrained models, exported and quantised on demand into `.cache/models`.

Exporting needs torch. `RIG_EXPORT_PYTHON` names an interpreter that has it, and otherwise one is installed.
"""

import os
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock

from rig.cache import CACHE, cached, run

EXPORTER = ["torch==2.13.0", "transformers==4.57.*", "onnx"]
_CALIBRATION_IMAGES = 8


def zoo_model(name: str) -> Path:
    """A model of `zoo_export.py`, or `NAME-int8` (dynamic quantisation), or an image model's `NAME-qdq`."""
    path = CACHE.parent / "models" / name / "model.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path.parent}.lock"):
        if not path.exists():
            partial = path.with_name("partial.onnx")
            source, _, kind = name.rpartition("-")
            if kind in ("int8", "qdq"):
                _quantise(zoo_model(source), partial, kind)
            else:
                run(_exporter(), "-P", Path(__file__).with_name("zoo_export.py"), name, partial)
            partial.rename(path)
    return path


def _exporter():
    def install(folder):
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", *EXPORTER)

    return os.environ.get("RIG_EXPORT_PYTHON") or cached("exporter", EXPORTER, install) / "bin/python"


def _quantise(source, target, kind):
    from onnxruntime import quantization

    if kind == "int8":
        quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul"])
        return
    random = np.random.default_rng(0)
    images = iter([{"pixels": random.random((1, 3, 64, 64), np.float32)} for _ in range(_CALIBRATION_IMAGES)])

    class Images(quantization.CalibrationDataReader):
        def get_next(self):
            return next(images, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(source, target, Images(), activation_type=unsigned, weight_type=unsigned)
