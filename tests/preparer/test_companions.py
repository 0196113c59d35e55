"""The files that are read for a model, and so are sent with it."""

import functools
import json

import onnx
import pytest

from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._graph.model import read_model
from orchestra._models.companions import files_of
from orchestra._models.sources import fetch
from orchestra._programs.plan import draft_program
from rig import decoders


@functools.cache
def read(source):
    return read_model(fetch(source))


def names(path, generate=None):
    return [file.name for file in files_of(str(path), read, generate)]


def with_weights(model, path, location):
    weight = model.proto.graph.initializer.add(name="w", data_type=1, dims=[1], data_location=1)
    weight.external_data.add(key="location", value=location)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.proto.SerializeToString())
    return path


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_weights_outside_the_models_folder_are_refused(relu, tmp_path, how):
    (private := tmp_path / "notes.txt").write_bytes(bytes(4))
    location = {"relative": "../notes.txt", "absolute": str(private), "link": "w.bin"}[how]
    path = with_weights(relu, tmp_path / "download/m.onnx", location)
    if how == "link":
        try:
            path.with_name("w.bin").symlink_to(private)
        except OSError:
            pytest.skip("this account cannot make links")
    with pytest.raises(RefusedError, match="outside its folder"):
        names(path)


def test_compiled_code_outside_the_models_folder_is_refused(model_of):
    node = 'y = com.microsoft.EPContext<embed_mode = 0, ep_cache_context = "../code.bin">(x)'
    with pytest.raises(RefusedError, match="outside its folder"):
        model_of(f"g (float[4] x) => (float[4] y) {{ {node} }}")


def test_only_what_a_run_reads_is_listed(relu, tmp_path):
    onnx.save(relu.proto, tmp_path / "encoder_model.onnx")
    path = with_weights(relu, tmp_path / "decoder_model_merged.onnx", "w.bin")
    for name in ("w.bin", "config.json", "tokenizer.json", "genai_config.json"):
        (tmp_path / name).write_text(json.dumps({"model": {"decoder": {"filename": "other.onnx"}}}), "utf-8")
    own = [path.name, "w.bin"]
    assert names(path) == own
    assert names(path, {}) == [*own, "config.json"]
    assert names(path, {"prompt": "Hello"}) == [*own, "config.json", "tokenizer.json"]


@pytest.mark.parametrize("decoder", ["decoder_model_merged.onnx", "decoder_with_past_model.onnx"])
def test_a_generation_lists_the_models_that_it_runs(tmp_path, decoder):
    path = decoders.speech(tmp_path / "speech") / decoder
    draft = draft_program(read, SessionConfig(model=str(path), generate=True), {})
    assert set(names(path, {})) == {"config.json", *(model.files[0].name for model in draft.models.values())}


@pytest.mark.parametrize("name", [b"input", b"node", b"size"])
def test_a_name_that_is_not_utf8_is_refused_with_the_file(model_of, tmp_path, name):
    model = model_of("g (float[size] input) => (float[size] y) { [node] y = Relu(input) }")
    (path := tmp_path / "latin.onnx").write_bytes(
        model.proto.SerializeToString().replace(name, b"\xe9" + name[1:])
    )
    with pytest.raises(RefusedError, match=r"latin\.onnx has a name that is not UTF-8"):
        read_model(path)
