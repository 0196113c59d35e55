"""SmolLM2 and Whisper in the forms that onnxruntime-genai's builder and Olive write."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from rig.cache import cached, run
from rig.exports import _GENAI, _SMOLLM2, _interpreter, _once, genai_export

WINDOW = 48
# They go on top of the builder's environment, which has torch and transformers.
_OLIVE_ALONE = ["olive-ai==0.13.0", "onnxscript", "torchmetrics", "lightning-utilities"]
_OLIVE_NEEDS = ["opentelemetry-sdk==1.39.1", "optuna", "pandas", "questionary", "requests"]


def _build(folder, precision, *source):
    builder = [_interpreter("genai", _GENAI), "-m", "onnxruntime_genai.models.builder"]
    with tempfile.TemporaryDirectory() as cache:
        options = ["-p", precision, "-e", "cpu", "-c", cache, "--extra_options", "hf_token=false"]
        run(*builder, *source, "-o", folder, *options)


def windowed() -> Path:
    """SmolLM2 has no window, so its weights are exported as a Mistral's, with one in every second layer."""

    def export(folder):
        from huggingface_hub import snapshot_download

        with tempfile.TemporaryDirectory() as source:
            original = snapshot_download(_SMOLLM2, allow_patterns=["*.json", "model.safetensors"])
            shutil.copytree(original, source, dirs_exist_ok=True)
            path = Path(source, "config.json")
            changes = {
                "architectures": ["MistralForCausalLM"],
                "model_type": "mistral",
                "head_dim": 64,
                "sliding_window": WINDOW,
                "layer_types": ["full_attention", "sliding_attention"] * 15,
            }
            path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")
            _build(folder, "int4", "-i", source)

    return _once("smollm2-windowed", export)


def pipeline() -> Path:
    """Embeddings, a context of 64 tokens, an iterator and a head."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder]
        run(*pip, "--no-deps", *_OLIVE_ALONE)
        run(*pip, *_OLIVE_NEEDS)

    def export(folder):
        olive = cached("olive", _OLIVE_ALONE + _OLIVE_NEEDS, install)
        script = Path(__file__).with_name("olive_export.py")
        run(_interpreter("genai", _GENAI), "-P", script, olive, genai_export(), folder)

    return _once("smollm2-pipeline", export)


def whisper() -> Path:
    return _once("whisper-genai", lambda folder: _build(folder, "fp32", "-m", "openai/whisper-tiny"))


SMOLLM2 = {"classic": genai_export, "windowed": windowed, "pipeline": pipeline}
_GENERATE = """
import json, sys
import onnxruntime_genai as genai

folder, prompt, count = json.loads(sys.argv[1])
config = genai.Config(folder)
config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
model = genai.Model(config)
options = genai.GeneratorParams(model)
options.set_search_options(max_length=256, do_sample=False)
generator, tokens = genai.Generator(model, options), []
generator.append_tokens(prompt)
for _ in range(count):
    generator.generate_next_token()
    tokens.append(int(generator.get_next_tokens()[0]))
print(json.dumps(tokens))
"""


def generated(folder, prompt, count):
    """The tokens that onnxruntime-genai itself chooses."""
    return json.loads(
        run(_interpreter("genai", _GENAI), "-c", _GENERATE, json.dumps([str(folder), prompt, count]))
    )
