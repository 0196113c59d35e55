"""Our figures against a plain script's, on real labelled pictures, sentences and speech."""

import csv
import re
import shutil

import jiwer
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

from orchestra._config.schema import SessionConfig
from orchestra._data.samples import open_samples
from orchestra._data.text import read_tokenizer
from orchestra._graph.model import read_model
from rig import exports, labelled
from rig.fixtures import or_skip

pytestmark = pytest.mark.slow

BRIEF = ("--json", "--set", "threads=1", "--set", "verify.samples=2")


def coarsened(source, target, levels):
    """Round every matrix to a few levels, which loses accuracy and runs alike everywhere."""
    model = onnx.load(source)
    for weight in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weight)
        if values.ndim == 2 and values.dtype == np.float32:
            step = np.abs(values).max() / levels
            weight.CopyFrom(onnx.numpy_helper.from_array(np.round(values / step) * step, weight.name))
    onnx.save(model, target)
    return target


def plain(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options)


def metrics_of(done):
    assert done.status in (0, 1, 4), done.stdout
    return done.session["accuracy"]["metrics"]


def test_pictures(project):
    folder, original = or_skip(labelled.clothes), or_skip(labelled.clothes_model)
    small = coarsened(original, project.folder / "small.onnx", 12)
    found = metrics_of(project.orchestra("verify", small, "--against", original, "--data", folder, *BRIEF))

    files = sorted(folder.glob("*/*.png"))
    labels = np.array([labelled.CLOTHES.index(file.parent.name) for file in files])
    pixels = (
        np.stack([np.asarray(Image.open(file), np.float32) for file in files])[:, None] / 255 - 0.3
    ) / 0.35
    before, after = (
        np.argsort(-plain(each).run(None, {"pixel_values": pixels})[0]) for each in (original, small)
    )
    for source, ranks in (("original", before), ("on_cpu", after), ("value", after)):
        assert found["top1"][source] == np.mean(ranks[:, 0] == labels)
        assert found["top5"][source] == np.mean((ranks[:, :5] == labels[:, None]).any(axis=1))
    assert 0.5 < found["same_class"]["value"] == np.mean(before[:, 0] == after[:, 0]) < 1


def test_sentences(project):
    """MiniLM gives the embeddings. A linear head that is fitted on them makes it a classifier."""
    table, repository = or_skip(lambda: labelled.reviews(40)), "Xenova/all-MiniLM-L6-v2"
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(hf_hub_download(repository, name), project.folder)
    original = project.folder / "model.onnx"
    small = coarsened(original, project.folder / "small.onnx", 60)
    found = metrics_of(project.orchestra("verify", small, "--against", original, "--data", table, *BRIEF))

    with table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    tokenizer, _ = read_tokenizer(project.folder / "tokenizer.json")
    texts = [np.array([tokenizer.encode(row["text"]).ids], np.int64) for row in rows]

    def embedded(session):
        feeds = ({"input_ids": x, "attention_mask": x * 0 + 1, "token_type_ids": x * 0} for x in texts)
        return np.stack([session.run(None, feed)[0][0].mean(axis=0) for feed in feeds])

    pooled = [embedded(plain(each)) for each in (original, small)]
    before, after = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in pooled)
    assert 0.5 < found["cosine"]["value"] < 0.999
    assert found["cosine"]["value"] == pytest.approx((before * after).sum(axis=1).mean(), abs=1e-5)
    nearest = [np.argsort(-each @ each.T)[:, 1:6] for each in (before, after)]
    shared = np.mean([len({*a} & {*b}) / 5 for a, b in zip(*nearest, strict=True)])
    assert found["neighbours"]["value"] == pytest.approx(shared)

    labels = np.array([row["label"] == "positive" for row in rows], int)
    head = np.linalg.lstsq(pooled[0][::2], np.eye(2)[labels[::2]], rcond=None)[0].astype(np.float32)
    model = onnx.load(original)
    model.graph.initializer.append(onnx.numpy_helper.from_array(head, "head"))
    model.graph.node.append(
        onnx.helper.make_node("ReduceMean", ["last_hidden_state"], ["mean"], axes=[1], keepdims=0)
    )
    model.graph.node.append(onnx.helper.make_node("MatMul", ["mean", "head"], ["logits"]))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("logits", 1, ["batch_size", 2]))
    onnx.save(model, small)
    classes = ("--set", 'classes=["negative", "positive"]')
    found = metrics_of(project.orchestra("verify", small, "--data", table, *classes, *BRIEF))
    assert 0.5 < found["top1"]["value"] == np.mean((pooled[0] @ head).argmax(axis=1) == labels) < 1


def test_speech(project):
    whisper, source = (
        or_skip(lambda: exports.optimum_export("whisper-tiny")),
        or_skip(labelled.spoken_sentences),
    )
    with (source / "metadata.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    (clips := project.folder / "clips").mkdir()
    rows = sorted(rows)[:3]
    for name, _ in rows:
        shutil.copy(source / name, clips)
    with (clips / "metadata.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    brief = (*BRIEF[:-1], "verify.samples=1", "--set", "generate.new_tokens=2")
    (bare := project.folder / "bare").mkdir()  # As a quantiser leaves it, with no settings.
    for name in ("encoder_model.onnx", "decoder_model_merged.onnx"):
        shutil.copy(whisper / name, bare)
    found = metrics_of(project.orchestra("verify", bare, "--against", whisper, "--data", clips, *brief))

    path = whisper / "encoder_model.onnx"
    samples = open_samples(read_model(path), SessionConfig(model=str(path), data=[str(clips)]))
    encoder, decoder = plain(path), plain(whisper / "decoder_model.onnx")
    tokenizer, heard = read_tokenizer(whisper / "tokenizer.json")[0], []
    for index in range(len(rows)):
        hidden, tokens = encoder.run(None, samples.arrays(index))[0], [50258, 50259, 50359, 50363]
        while tokens[-1] != 50257:
            feed = {"input_ids": np.array([tokens]), "encoder_hidden_states": hidden}
            tokens.append(int(decoder.run(["logits"], feed)[0][0, -1].argmax()))
        heard.append(re.sub(r"[^\w ]", " ", tokenizer.decode(tokens, skip_special_tokens=True).lower()))
    wanted = jiwer.wer([sample.label for sample in samples], heard)
    assert (
        0
        < found["wer"]["value"]
        == found["wer"]["on_cpu"]
        == found["wer"]["original"]
        == pytest.approx(wanted)
    )
