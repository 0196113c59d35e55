"""Each form of decoder, against one call of the plain form on the whole text."""

import json

import numpy as np
import onnx
import pytest

from orchestra._base.findings import RefusedError
from orchestra._programs.edges import plan_crossing
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._protocol.programs import PROMPT, TOKENS
from rig import decoder_forms as forms
from rig import decoders
from rig.stepping import assert_generates_as, traced

SHORT = {"prompt_tokens": 7, "new_tokens": 12}
COUNTED = (
    "int64 start",
    """n = Shape<start = 1>(input_ids) new = Squeeze(n)
    end = Add(start, new) by = Constant<value = int64 {1}>()
    at = Range(start, end, by) p = Gather(places, at)""",
)


@pytest.fixture
def plain(tmp_path):
    return forms.grouped(tmp_path / "plain.onnx")


@pytest.mark.parametrize("prompt", [3, 8, 19])
@pytest.mark.parametrize(("length", "share"), [("past", True), ("past", False), (40, True)])
def test_a_pipeline_takes_its_prompt_in_padded_chunks(draft, tmp_path, plain, prompt, length, share):
    asked = {"prompt_tokens": prompt, "new_tokens": 4, "share_cache": share}
    assert_generates_as(draft(forms.pipeline(tmp_path / "npu", length), generate=asked), plain)


def test_a_prompt_whose_last_chunk_would_overrun_the_cache_is_refused(draft, tmp_path):
    with pytest.raises(RefusedError, match="a prompt of at most 16 tokens"):
        draft(forms.pipeline(tmp_path / "npu", 20), generate={"prompt_tokens": 17, "new_tokens": 2})


@pytest.mark.parametrize("prompt", [5, 16, 27])
def test_a_quantised_cache_that_the_caller_slides_keeps_every_token(draft, tmp_path, prompt):
    folder = forms.sliding_pipeline(tmp_path / "npu")
    feed, trace = traced(draft(folder, generate={"prompt_tokens": prompt, "new_tokens": 32 - prompt}))
    table, head = (
        onnx.numpy_helper.to_array(onnx.load(folder / f"{name}.onnx").graph.initializer[0])
        for name in ("embeddings", "lm_head")
    )
    for step, logits in enumerate(trace["logits"]):
        x = table[[*feed[PROMPT][0], *trace[TOKENS][:step, 0]]]
        cache = np.round(x / np.float32(0.02)) * 0.02
        weights = np.exp(cache @ x[-1])
        np.testing.assert_allclose(logits[0], weights / weights.sum() @ cache @ head, atol=1e-4)


def test_stages_that_name_no_provider_stay_on_the_cpu(draft, tmp_path):
    folder = forms.pipeline(tmp_path / "npu", provider="qnn")
    drafted = draft(folder, generate=True)
    assert [stage.name for stage in drafted.generation.stages] == [
        "embeddings",
        "context",
        "iterator",
        "lm_head",
    ]
    assert drafted.on_cpu == {"embeddings", "lm_head"}
    assert draft(folder, generate={"on_cpu": ["lm_head"]}).on_cpu == {"lm_head"}
    with pytest.raises(RefusedError, match='Did you mean "lm_head"'):
        draft(folder, generate={"on_cpu": ["lmhead"]})
    (folder / "context.onnx").unlink()
    with pytest.raises(RefusedError, match=r"names context\.onnx"):
        draft(folder, generate=True)


@pytest.mark.parametrize("keys", [{}, {"dims": {"past": 8}}])
@pytest.mark.parametrize("prompt", [3, 40])
def test_a_cache_the_size_of_its_window_outlasts_its_length(draft, tmp_path, keys, prompt):
    model = forms.with_window(tmp_path / "small.onnx", 8, evicts=True)
    drafted = draft(model, generate={"prompt_tokens": prompt, "new_tokens": 40}, **keys)
    assert_generates_as(drafted, forms.with_window(tmp_path / "whole.onnx", 8))


@pytest.mark.parametrize("form", [forms.with_lengths, forms.scattered])
def test_lengths_that_are_inputs_advance_as_their_operators_define(draft, tmp_path, plain, form):
    assert_generates_as(draft(form(tmp_path / "model.onnx"), generate=SHORT), plain)


def test_a_ring_wraps_as_a_window_of_its_length(draft, tmp_path):
    drafted = draft(forms.scattered(tmp_path / "ring.onnx", "circular", 8), generate=SHORT)
    assert_generates_as(drafted, forms.with_window(tmp_path / "whole.onnx", 8))


@pytest.mark.parametrize("genai", [False, True])
def test_an_embedding_model_runs_before_a_decoder_that_takes_no_tokens(draft, tmp_path, plain, genai):
    assert_generates_as(draft(forms.embedded(tmp_path / "vlm", genai=genai), generate=SHORT), plain)


def test_positions_may_have_three_axes(draft, tmp_path):
    lookup = """g = Gather(places, position_ids) a = Constant<value = int64[1] {0}>()
        p = ReduceMean<keepdims = 0>(g, a)"""
    model = forms.with_positions(tmp_path / "three.onnx", "int64[3, batch, sequence] position_ids", lookup)
    assert_generates_as(draft(model, generate=SHORT), forms.with_positions(tmp_path / "flat.onnx"))


@pytest.mark.parametrize("inputs", [{}, {"start": {"value": 0}}])
def test_an_unknown_position_is_never_a_constant(draft, tmp_path, inputs):
    model = forms.with_positions(tmp_path / "counted.onnx", *COUNTED)
    with pytest.raises(RefusedError, match=r"generate\.roles\.start: .* Range") as caught:
        draft(model, generate=SHORT, inputs=inputs)
    assert "value" not in str(caught.value)
    drafted = draft(model, generate=SHORT | {"roles": {"start": "length_before"}})
    assert_generates_as(drafted, forms.with_positions(tmp_path / "flat.onnx"))


def test_an_input_that_only_picks_a_row_may_be_a_constant(draft, tmp_path):
    model = forms.with_positions(tmp_path / "voice.onnx", "int64 speaker", "p = Gather(places, speaker)")
    assert draft(model, generate=SHORT, inputs={"speaker": {"value": 3}}).make_feed(0, 0)["speaker"] == 3


def test_an_encoder_may_give_the_cross_cache_itself(draft, tmp_path):
    drafted = draft(forms.genai_whisper(tmp_path / "whisper"), generate={"new_tokens": 3})
    assert drafted.program.later.calls[0].inputs["past_key_cross_0"].name == "present_key_cross_0"
    feed, trace = traced(drafted)
    assert (feed[PROMPT].tolist(), len(trace[TOKENS])) == ([[7, 9]], 3)


def test_a_decoders_settings_may_be_nested(draft, tmp_path):
    folder = decoders.speech(tmp_path / "trocr")
    own = {"decoder_start_token_id": 2, "max_position_embeddings": 20}
    settings = {"decoder_start_token_id": None, "decoder": own}
    (folder / "config.json").write_text(json.dumps(settings), encoding="utf-8")
    drafted = draft(folder, generate=True)
    assert (drafted.make_feed(0, 0)[PROMPT].tolist(), drafted.program.steps) == ([[2]], 19)


def crossing_of(drafted, folder):
    tensors.save(folder / "feed", drafted.make_feed(0, 0))
    return plan_crossing(drafted, None, Feed(label="", path=str(folder / "feed")))


def test_the_check_crosses_edges_that_the_timed_generation_does_not(draft, tmp_path):
    drafted = draft(forms.with_window(tmp_path / "model.onnx", 100, evicts=True), generate=SHORT)
    crossing = crossing_of(drafted, tmp_path)
    assert [(e.kind, e.length, e.crossed) for e in crossing.edges] == [
        ("window", 100, True),
        ("wrap", 116, True),
    ]
    assert crossing.prompt_tokens > 116
    assert drafted.make_feed(0, 0)[PROMPT].shape == (1, 7)
    chunked = crossing_of(draft(forms.pipeline(tmp_path / "npu", 40), generate=SHORT), tmp_path)
    assert 8 < chunked.prompt_tokens < 16
    assert crossing_of(draft(tmp_path / "model.onnx", generate={"prompt_tokens": 200}), tmp_path).feed is None


def test_an_edge_that_is_too_far_is_named_with_what_would_reach_it(draft, tmp_path):
    crossing = crossing_of(draft(forms.with_window(tmp_path / "model.onnx", 4096), generate=True), tmp_path)
    (finding,) = crossing.findings
    assert (crossing.feed, crossing.edges[0].crossed) == (None, False)
    assert "window of 4,096" in finding.message
    assert "prompt_tokens = 5120" in finding.hint


def test_prompts_from_data_go_through_the_chat_template(draft, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    model, data = forms.grouped(tmp_path / "chat" / "model.onnx"), tmp_path / "prompts.txt"
    vocabulary = {word: place for place, word in enumerate(["good", "day", "user", "assistant", "end"])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "good"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    model.with_name("tokenizer.json").write_text(words.to_str(), encoding="utf-8")
    data.write_text("good day\nday\n", encoding="utf-8")

    def prompts(template, **generate):
        settings = {"chat_template": template, "eos_token": {"content": "end"}}
        model.with_name("tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
        drafted = draft(model, data=[str(data)], generate=generate or True)
        return [drafted.make_feed(place, 0)[PROMPT][0].tolist() for place in range(len(drafted.labels))]

    template = "{{ messages[0].role }} {{ messages[0].content }} {{ eos_token }} "
    template += "{{ 'assistant' if add_generation_prompt }}"
    assert prompts(template) == [[2, 0, 1, 4, 3], [2, 1, 4, 3]]
    assert prompts(template, chat=False) == prompts(None) == [[0, 1], [1]]
    with pytest.raises(RefusedError, match="no chat template"):
        prompts(None, chat=True)
    with pytest.raises(RefusedError, match="chat template: needs a system turn"):
        prompts("{{ raise_exception('needs a system turn') }}")
