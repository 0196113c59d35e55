import sys

import numpy as np
import onnx
import pytest

import orchestra
from orchestra._base.findings import RefusedError
from orchestra._models import builtin
from orchestra._protocol.programs import PROMPT
from rig import decoders
from support import write_model


def refused(plan, *arguments, **keys):
    with pytest.raises(RefusedError) as caught:
        plan(*arguments, **keys)
    return str(caught.value)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model": "builtin:encoder", "generate": True}, "has no cache"),
        (
            {"generate": {"prompt_tokens": [8, 500], "new_tokens": 13}},
            "context of 512 (the rows of its table",
        ),
        ({"generate": {"prompt_tokens": 9, "new_tokens": 9}, "dims": {"past": 16}}, "17 (the fixed length"),
        ({"generate": {"prompt": [1, 1000]}}, "past the model's vocabulary of 1,000"),
        ({"generate": {"prompt": "Hello"}}, "needs a tokenizer.json"),
        ({"generate": {"share_cache": True}}, "one buffer cannot be both"),
        ({"generate": {"encoder": "builtin:encoder"}}, "no input for an encoder"),
        ({"generate": {"encoder": "absent.onnx"}}, "generate.encoder: "),
        ({"generate": True, "dims": {"pats": 4}}, 'Did you mean "past"?'),
        ({"generate": True, "dims": {"past": [4, 8]}}, "sets its own lengths"),
        ({"generate": True, "dims": {"sequence": 4}}, "exactly 4 tokens"),
        ({"generate": True, "dims": {"past + sequence": 40}}, "axis 1 is fixed at 40"),
        ({"generate": True, "inputs": {"input_ids": {"value": 1}}}, "makes this input at each step"),
        ({"generate": True, "data": ["x.npz"]}, "only for an encoder"),
        ({"model": "builtin:resnet", "stream": True}, "shows no output that feeds an input"),
        ({"model": "builtin:resnet", "stream": {"state": {"input": "logits"}}}, '"input" takes float'),
        ({"model": "builtin:resnet", "stream": {"state": {"input": "logit"}}}, 'Did you mean "logits"?'),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(draft, keys, said):
    assert said in refused(draft, **keys)


def test_a_generation_may_fill_the_context_and_by_default_stays_in_it(draft, tmp_path):
    assert draft(generate={"prompt_tokens": 500, "new_tokens": 12}).program.steps == 12
    assert draft(generate={"prompt_tokens": 500}).program.steps == 12
    folder = decoders.grouped(tmp_path / "built", context_length=64)
    assert "64 (context_length in genai_config.json)" in refused(draft, folder, generate={"new_tokens": 64})


def test_a_cache_that_no_output_renews_is_named(draft, tmp_path):
    proto = builtin.decoder()
    del proto.graph.output[-1]
    onnx.save(proto, tmp_path / "lame.onnx")
    assert 'input "past_key_values.1.value"' in refused(draft, tmp_path / "lame.onnx", generate=True)


def test_a_state_that_does_not_pair_can_be_given(draft, tmp_path):
    graph = "(float[4] x, float[4] state) => (float[4] y, float[4] z) { z = Add(x, state)\n y = Tanh(z) }"
    model = write_model(tmp_path / "sum.onnx", graph)
    assert 'no output pairs with the input "state"' in refused(draft, model, stream=True)
    assert draft(model, stream={"state": {"state": "z"}}).program.answers == ("y",)


def test_data_that_cannot_fill_the_stream_is_refused(draft, tmp_path):
    model, data = decoders.recurrent(tmp_path / "lstm.onnx"), [str(tmp_path / "clip.npz")]
    np.savez(data[0], x=np.zeros(40, np.float32))
    assert draft(model, stream=True, data=data).program.steps == 5
    assert "only 5 chunks" in refused(draft, model, stream={"steps": 6}, data=data)
    assert "in chunks of 8" in refused(draft, model, stream={"chunk": 4}, data=data)
    assert "less than the chunk's length" in refused(draft, model, stream={"overlap": 8}, data=data)
    assert "no data is long enough" in refused(draft, model, stream={"chunk": 8})


def test_a_stream_uses_its_data_whole_unless_steps_says_otherwise(draft, tmp_path):
    model, data = decoders.recurrent(tmp_path / "lstm.onnx"), [str(tmp_path / f"{n}.npz") for n in "ab"]
    np.savez(data[0], x=np.zeros(40, np.float32))
    np.savez(data[1], x=np.zeros(80, np.float32))
    assert "5 to 10 chunks" in refused(draft, model, stream=True, data=data)
    assert draft(model, stream={"steps": 5}, data=data).program.steps == 5
    np.savez(data[1], x=np.zeros(40, np.float32), y=np.zeros(5, np.float32))
    assert "recorded outputs" in refused(draft, model, stream=True, data=data)


def test_a_prompt_in_words_takes_the_tokenizer_beside_the_model(draft, tmp_path, monkeypatch):
    folder = decoders.grouped(tmp_path / "built")
    tokenizers = pytest.importorskip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"good": 5, "day": 9}, "good"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    (folder / "tokenizer.json").write_text(words.to_str(), encoding="utf-8-sig")
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "tokenizers", None)
        assert "orchestra-ort[text]" in refused(draft, folder, generate={"prompt": "good day"})
    assert draft(folder, generate={"prompt": "good day"}).make_feed(0, 0)[PROMPT].tolist() == [[5, 9]]


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"generate": True, "stream": True}, "cannot be used together with generate"),
        ({"generate": {"prompt": "a", "prompt_tokens": 4}}, "cannot be used together with prompt"),
        ({"generate": {"new_token": 4}}, 'Did you mean "new_tokens"?'),
        ({"generate": "yes"}, "must be true, false or a table"),
        ({"require": ["next_token.p99 < 1s"]}, "measured only with generate"),
        ({"generate": True, "require": ["step.p50 < 1s"]}, "measured only with stream"),
    ],
)
def test_keys_that_mean_nothing_together_are_refused(overrides, said):
    assert said in refused(orchestra.load_config, "builtin:decoder", overrides=overrides)
