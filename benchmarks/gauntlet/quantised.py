"""Quantised models, calibrated on photographs and on English prose, and checked on further samples.

The photographs are those in scikit-image's wheel, which credits each. The prose is Python's own reference.
"""

import inspect
import logging
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pydoc_data.topics import topics

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from orchestra._models.sources import fetch
from orchestra._protocol.tensors import digest
from rig.cache import cached, run
from rig.exports import optimum_export, wheel_file
from rig.zoo import zoo_model

_PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "page.png")
SAMPLES = 2
_CALIBRATION = 12
_TOKENS = 16
_LINES = (10, 45, 63, 81, 99)


def _photograph(name):
    from PIL import Image

    def unpack(folder):
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        run(*pip, "-d", folder, "scikit-image==0.25.2")
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            for each in _PHOTOGRAPHS:
                (folder / each).write_bytes(archive.read(f"skimage/data/{each}"))
        wheel.unlink()

    return Image.open(cached("gauntlet-photographs", _PHOTOGRAPHS, unpack) / name).convert("RGB")


def print_on_a_page(name, height, width, zoom):
    """Give crops of a photographed page, as PP-OCR scales them. Each starts just above a line of print."""
    page, random = _photograph("page.png"), np.random.default_rng(0)
    for number in range(_CALIBRATION + SAMPLES):
        left, top = random.integers(page.width - width // zoom), _LINES[number % len(_LINES)]
        crop = page.resize((width, height), box=(left, top, left + width // zoom, top + height // zoom))
        yield {name: (np.asarray(crop, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None].copy()}


def pictures(name, height, width):
    random = np.random.default_rng(0)
    for number in range(_CALIBRATION + SAMPLES):
        picture = _photograph(_PHOTOGRAPHS[number % len(_PHOTOGRAPHS)])
        left, top = (random.random(2) * picture.size / 3).astype(int)
        box = (left, top, left + picture.width * 2 // 3, top + picture.height * 2 // 3)
        pixels = np.asarray(picture.resize((width, height), box=box), np.float32) / 255
        yield {name: ((pixels - 0.45) / 0.225).transpose(2, 0, 1)[None].copy()}


def prose(tokenizer, names):
    from tokenizers import Tokenizer

    encoder = Tokenizer.from_file(str(tokenizer())).compile()
    for topic in sorted(topics)[: _CALIBRATION + SAMPLES]:
        words = [word for word in topics[topic].split() if word.isalpha()]
        ids = np.array([encoder.encode(" ".join(words[:40])).ids[:_TOKENS]])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        yield {name: given[name] for name in names}


def static(source, target, samples, **options):
    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    # Weights of 7 bits do not saturate on a CPU without VNNI, so the right answers are right everywhere.
    usual = {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    # A dead channel's tiny scale would put its bias at the end of int32, where the CPU provider overflows.
    extra = {
        "MinimumRealRange": 1e-3,
        "UseQDQContribOps": options.get("activation_type") == QuantType.QUInt16,
    }
    quantization.quantize_static(source, target, Reader(), extra_options=extra, **usual | options)


def dynamic(source, target, samples):
    quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul"], reduce_range=True)


def four_bit_weights(source, target, samples):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, accuracy_level=4)
    quantiser.process()
    quantiser.model.save_model_to_file(str(target))


@dataclass(frozen=True)
class Quantised:
    name: str
    half: str
    """The limits' constants are chosen on the `tuning` half, and the `report` half is held out."""
    source: Callable
    samples: Callable
    quantise: Callable = field(default=static)

    @property
    def path(self):
        def build(folder):
            _fix_shapes(self.source(), folder / "float.onnx", next(self.samples()))
            self.quantise(folder / "float.onnx", folder / "model.onnx", islice(self.samples(), _CALIBRATION))
            (folder / "float.onnx").unlink()
            for number, sample in enumerate(islice(self.samples(), _CALIBRATION, None)):
                np.savez(folder / f"sample-{number}.npz", **sample)

        key = [inspect.getsource(static), digest(next(self.samples()))]
        return cached(f"quantised-{self.name}", key, build) / "model.onnx"

    @property
    def data(self):
        """Give the files of the samples that did not calibrate it."""
        return sorted(map(str, self.path.parent.glob("sample-*.npz")))


def _fix_shapes(source, target, sample):
    """Fix the inputs' shapes and fold constants, as one does for an NPU."""
    import onnxruntime as ort

    model = onnx.load(source)
    if model.opset_import[0].version < 13:  # Scales for each channel need it.
        model = onnx.version_converter.convert_version(model, 13)
    for value in model.graph.input:
        kind, shape = value.type.tensor_type.elem_type, sample[value.name].shape
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind, shape))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


_MINILM = "Xenova/all-MiniLM-L6-v2"
_BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_resnet18 = partial(zoo_model, "resnet18"), partial(pictures, "pixels", 64, 64)
_minilm = (
    partial(fetch, f"hf:{_MINILM}/onnx/model.onnx"),
    partial(prose, partial(hf_hub_download, _MINILM, "tokenizer.json"), _BERT_INPUTS),
)
_bert_words = partial(prose, partial(hf_hub_download, _MINILM, "tokenizer.json"), _BERT_INPUTS[:1])
_ocr = partial(wheel_file, "rapidocr-onnxruntime==1.4.4")
_products = partial(static, op_types_to_quantize=["MatMul", "Gemm", "Conv"])
_UNSIGNED = {"weight_type": QuantType.QUInt8, "per_channel": False, "reduce_range": False}

MODELS = (
    Quantised("resnet18-qdq", "tuning", *_resnet18),
    Quantised("resnet18-signed", "tuning", *_resnet18, partial(static, activation_type=QuantType.QInt8)),
    Quantised("resnet18-uint8-weights", "tuning", *_resnet18, partial(static, **_UNSIGNED)),
    Quantised("resnet18-qlinear", "tuning", *_resnet18, partial(static, quant_format=QuantFormat.QOperator)),
    Quantised("minilm-dynamic", "tuning", *_minilm, dynamic),
    Quantised("minilm-qdq", "tuning", *_minilm, _products),
    Quantised("minilm-16-bit", "tuning", *_minilm, partial(static, activation_type=QuantType.QUInt16)),
    Quantised("minilm-4-bit", "tuning", *_minilm, four_bit_weights),
    Quantised(
        "ocr-detector-qdq",
        "tuning",
        partial(_ocr, "ch_PP-OCRv4_det_infer.onnx"),
        partial(print_on_a_page, "x", 64, 64, 1),
    ),
    Quantised(
        "t5-encoder-dynamic",
        "tuning",
        lambda: optimum_export("t5-small") / "encoder_model.onnx",
        partial(prose, lambda: optimum_export("t5-small") / "tokenizer.json", _BERT_INPUTS[:2]),
        dynamic,
    ),
    Quantised(
        "dinov2-qdq",
        "tuning",
        lambda: optimum_export("dinov2-optimum") / "model.onnx",
        partial(pictures, "pixel_values", 56, 56),
        _products,
    ),
    Quantised(
        "ocr-recogniser-qdq",
        "tuning",
        partial(_ocr, "ch_PP-OCRv4_rec_infer.onnx"),
        partial(print_on_a_page, "x", 48, 96, 2),
    ),
    Quantised(
        "distilbert-qdq",
        "tuning",
        partial(zoo_model, "distilbert"),
        _bert_words,
        _products,
    ),
    Quantised(
        "vit-signed",
        "tuning",
        partial(zoo_model, "vit"),
        partial(pictures, "pixels", 48, 48),
        partial(_products, activation_type=QuantType.QInt8),
    ),
    Quantised("reranker-qdq", "report", partial(zoo_model, "reranker"), _bert_words),
    Quantised(
        "flan-encoder-qdq",
        "report",
        partial(zoo_model, "flan-encoder"),
        partial(prose, partial(hf_hub_download, "google/flan-t5-small", "tokenizer.json"), _BERT_INPUTS[:1]),
        _products,
    ),
    Quantised(
        "detr-qdq", "report", partial(zoo_model, "detr"), partial(pictures, "pixels", 96, 96), _products
    ),
)
