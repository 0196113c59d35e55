"""The models and providers, and the inputs that they are given."""

from collections.abc import Callable
from dataclasses import dataclass, field

from orchestra._config.schema import SessionConfig
from orchestra._graph.model import read_model
from orchestra._inputs.feeds import SessionInputs, write_feeds
from orchestra._inputs.plan import plan_inputs
from orchestra._models.sources import fetch
from orchestra._protocol.answers import Feed
from rig.cache import cached
from rig.openvino import openvino_environment
from rig.qnn import qnn_environment, qnn_library
from rig.webgpu import webgpu_environment, webgpu_package
from rig.zoo import zoo_model

SEEDS = 5
SAMPLES = 4


@dataclass(frozen=True)
class Entrant:
    name: str
    half: str
    """The limits' constants are chosen on the `tuning` half, and the `report` half is held out."""
    source: str = ""
    keys: dict = field(default_factory=dict)

    @property
    def path(self):
        return str(fetch(self.source) if self.source else zoo_model(self.name))

    def folder(self):
        """It holds the inputs, and gains the answers as they are computed."""

        def write(folder):
            model, config = (
                read_model(self.path),
                SessionConfig(model=self.path, verify={"samples": SAMPLES}, **self.keys),
            )
            inputs = SessionInputs(plan_inputs(model, config))
            for seed in range(SEEDS):
                write_feeds(model, config, inputs, seed, folder, f"{seed}-")

        return cached(f"gauntlet-{self.name}", [self.source, repr(self.keys)], write)

    def feeds(self, seed):
        folder = self.folder()
        return tuple(Feed(label="", path=str(folder / f"{seed}-timed-{n}"), sample=n) for n in range(SAMPLES))


_MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/"
_PIPER = "hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_TEXT = {"dims": {"batch_size": 1, "sequence_length": 16}}
_IMAGE = {"dims": {"batch": 1, "height": 64, "width": 64}}
_QUIET = {"dims": {"batch_size": 1, "phonemes": 8}, "inputs": {"scales": {"value": [0.0, 1.0, 0.0]}}}

ENTRANTS = (
    Entrant("minilm", "tuning", _MINILM + "model.onnx", _TEXT),
    Entrant("minilm-int8", "tuning", _MINILM + "model_quantized.onnx", _TEXT),
    Entrant("resnet18", "tuning", keys=_IMAGE),
    Entrant("resnet18-qdq", "tuning", keys=_IMAGE),
    Entrant("piper", "tuning", _PIPER, _QUIET),
    Entrant("distilgpt2", "report"),
    Entrant("dinov2-int8", "report"),
    Entrant("resnet50-qdq", "report", keys=_IMAGE),
    Entrant("detr", "report"),
    Entrant("whisper-encoder", "report"),
)


@dataclass(frozen=True)
class Provider:
    name: str
    precision: str
    keys: Callable[[], dict]
    environment: Callable[[], dict] = dict
    samples: int = SAMPLES
    function_bits: int | None = None


def _openvino(precision):
    return lambda: {"provider": "openvino", "device": "CPU", "options": {"precision": precision}}


def _webgpu():
    return {"provider": "generic", "library": str(next(webgpu_package().glob("*/*webgpu*.so")))}


def _simulator():
    return {
        "provider": "generic",
        "library": str(qnn_library()),
        "options": {"name": "QNNExecutionProvider", "precision": "fp16"},
        "raw_options": {"backend_type": "htp", "soc_model": "60"},
    }


PROVIDERS = (
    Provider("cpu", "fp32", lambda: {"threads": 1}),
    Provider("openvino", "fp32", _openvino("FP32"), openvino_environment),
    Provider("openvino-bf16", "bf16", _openvino("BF16"), openvino_environment),
    Provider("webgpu", "fp32", _webgpu, webgpu_environment),
    Provider("qnn-simulator", "fp16", _simulator, qnn_environment, samples=2, function_bits=8),
)
