"""Our tensors against those of transformers' own processors, on real pictures, sentences and speech."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

from orchestra._config.schema import SessionConfig
from orchestra._data.samples import open_samples
from orchestra._graph.model import read_model
from rig import exports, labelled
from rig.cache import run
from rig.fixtures import or_skip

pytestmark = pytest.mark.slow

PIXELS = "float[n,c,h,w] pixel_values"
TOKENS = "int64[n,s] input_ids, int64[n,s] attention_mask, int64[n,s] token_type_ids"
# The repository, its inputs, the data, and how far a value may be from theirs.
CASES = {
    "resnet-50": ("microsoft/resnet-50", PIXELS, "photographs", 0),
    "vit": ("google/vit-base-patch16-224", PIXELS, "photographs", 0),
    "dinov2": ("facebook/dinov2-small", PIXELS, "photographs", 0),
    "detr": ("facebook/detr-resnet-50", f"{PIXELS}, int64[n,h,w] pixel_mask", "few", 0),
    "minilm": ("Xenova/all-MiniLM-L6-v2", TOKENS, "reviews", 0),
    "minilm-pairs": ("Xenova/all-MiniLM-L6-v2", TOKENS, "pairs", 0),
    "whisper": ("openai/whisper-tiny", "float[n,bands,frames] input_features", "speech", 1e-5),
    "wav2vec2": ("facebook/wav2vec2-base-960h", "float[n,t] input_values", "speech", 0),
}


def _export(folder, repository, inputs):
    """Give the exporter's real files, beside a graph that has only the inputs."""
    folder.mkdir()
    names = ["tokenizer.json", "tokenizer_config.json"] if inputs == TOKENS else ["preprocessor_config.json"]
    for name in ("config.json", *names):
        shutil.copy(hf_hub_download(repository, name), folder)
    graph = f"g ({inputs}) => (float y) {{ y = Constant<value_float=1.0>() }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), folder / "m.onnx")
    return read_model(folder / "m.onnx")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """By case, our samples and the file of their tensors."""
    root, reviews = tmp_path_factory.mktemp("processors"), labelled.reviews()
    with reviews.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    pairs = [(texts[0], texts[1]), ("Où est la 東京 🙂?", " ".join(texts)), (" ".join(texts[:30]),) * 2]
    lines = [json.dumps({"query": query, "passage": passage}) for query, passage in pairs]
    (root / "pairs.jsonl").write_text("\n".join(lines))
    data = {
        "photographs": labelled.photographs(),
        "few": labelled.photographs(5),
        "reviews": reviews,
        "pairs": root / "pairs.jsonl",
        "speech": or_skip(labelled.spoken_sentences),
    }
    found, jobs = {}, []
    for name, (repository, inputs, source, _) in CASES.items():
        model = _export(root / name, repository, inputs)
        samples = open_samples(model, SessionConfig(model="m", data=str(data[source])))
        items = {"reviews": [[text] for text in texts], "pairs": pairs}.get(source)
        items = items or [str(sample.file) for sample in samples]
        jobs.append({"kind": samples.kind, "folder": str(root / name), "items": items})
        found[name] = samples, root / name / "wanted.npz"
    (root / "jobs.json").write_text(json.dumps(jobs))
    run(
        exports.optimum_python(), "-P", Path(labelled.__file__).with_name("processors.py"), root / "jobs.json"
    )
    return found


@pytest.mark.parametrize("case", CASES)
def test_our_tensors_equal_those_of_transformers(both, case):
    samples, path = both[case]
    ours = {f"{i} {name}": value for i in range(len(samples)) for name, value in samples.inputs(i).items()}
    with np.load(path) as theirs:
        assert ours.keys() == theirs.keys()
        for key, value in ours.items():
            np.testing.assert_allclose(
                value, theirs[key], rtol=0, atol=CASES[case][-1], err_msg=key, strict=True
            )
