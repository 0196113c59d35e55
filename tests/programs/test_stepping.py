"""Programs against plain calls of the runtime, which keep no cache."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._config.programs import StreamConfig
from orchestra._programs.chunks import cut
from orchestra._protocol.programs import PROMPT, TOKENS
from orchestra._result.steps import spans
from rig import decoders
from rig.stepping import assert_generates_as, in_one_call, session, traced

SHORT = {"prompt_tokens": 7, "new_tokens": 12}


@pytest.mark.parametrize(
    ("dims", "cache"),
    [
        ({}, "growing"),
        ({"batch": 3}, "growing"),
        ({"sequence": 1}, "growing"),
        ({"past": 18}, "fixed"),
        ({"past": 30, "sequence": 1}, "fixed"),
        ({"past": 30, "sequence": 4, "past + sequence": 34}, "fixed"),
    ],
)
def test_a_cache_gives_the_logits_of_the_whole_text(draft, dims, cache):
    drafted = draft(generate=SHORT, dims=dims)
    assert drafted.generation.cache == cache
    assert_generates_as(drafted, drafted.models[""].info.path)


@pytest.mark.parametrize(("kind", "padding"), [("slid", "left"), ("added", "left"), ("scattered", "right")])
def test_a_model_exported_with_a_fixed_cache_is_padded_on_the_right_side(draft, tmp_path, kind, padding):
    drafted = draft(decoders.fixed(tmp_path / "fixed.onnx", kind), generate=SHORT)
    assert drafted.program.later.padding == padding
    assert_generates_as(drafted, draft(generate=True).models[""].info.path)


@pytest.mark.parametrize(
    ("keys", "cache"),
    [
        ({"generate": SHORT}, "shared"),
        ({"generate": SHORT | {"share_cache": False}}, "growing"),
        ({"generate": SHORT, "dims": {"past": 32, "total": 32, "sequence": 1}}, "fixed"),
    ],
)
def test_a_builders_folder_is_paired_by_its_graph(draft, tmp_path, keys, cache):
    drafted = draft(decoders.grouped(tmp_path / "built"), **keys)
    assert {name: source.name for name, source in drafted.program.states.items()} == {
        "k_a": "first",
        "v_a": "second",
    }
    assert drafted.generation.cache == cache
    assert_generates_as(drafted, tmp_path / "built" / "net.onnx")


def test_forced_tokens_are_fed_in_place_of_the_chosen_ones(draft):
    drafted, forced = draft(generate=SHORT), np.arange(12)[:, None]
    feed, trace = traced(drafted, forced)
    expected = in_one_call(drafted.models[""].info.path, feed[PROMPT], forced)
    np.testing.assert_allclose(trace["logits"], expected, atol=1e-4)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("decoder", ["decoder_model_merged", "decoder_with_past_model"])
def test_an_encoder_runs_first_for_a_merged_or_a_split_decoder(draft, tmp_path, decoder, text):
    folder = decoders.speech(tmp_path / "speech", text=text)
    drafted = draft(folder / f"{decoder}.onnx", generate={"new_tokens": 9})
    feed, trace = traced(drafted)
    assert feed[PROMPT].tolist() == [[7, 8]]
    (hidden,) = session(folder / "encoder_model.onnx").run(None, {k: feed[k] for k in feed.keys() - {PROMPT}})
    whole = session(folder / "decoder_model.onnx")
    for step, logits in enumerate(trace["logits"]):
        ids = np.concatenate([feed[PROMPT], trace[TOKENS][:step].T], axis=1)
        expected = whole.run(["logits"], {"input_ids": ids, "encoder_hidden_states": hidden})[0][:, -1]
        np.testing.assert_allclose(logits, expected, atol=1e-5)


def test_a_stream_feeds_each_state_from_the_output_that_the_graph_shows(draft, tmp_path):
    model, signal = decoders.recurrent(tmp_path / "lstm.onnx"), np.linspace(-1, 1, 65, dtype=np.float32)
    np.save(tmp_path / "signal.npy", signal)
    drafted = draft(model, stream={"overlap": 2}, inputs={"x": {"file": str(tmp_path / "signal.npy")}})
    assert (drafted.stream.state, drafted.program.steps, drafted.synthetic) == (
        {"a": "q", "b": "p"},
        11,
        False,
    )
    signal = np.pad(signal, (0, 3))
    live, (a, b) = session(model), np.zeros((2, 1, 1, 16), np.float32)
    for step, found in enumerate(traced(drafted)[1]["y"]):
        y, b, a = live.run(None, {"x": signal[None, None, 6 * step : 6 * step + 8], "a": a, "b": b})
        np.testing.assert_array_equal(found, y)


@given(size=st.integers(1, 9), overlap=st.integers(0, 8), extra=st.integers(1, 40))
def test_chunks_cover_a_recording_in_order(size, overlap, extra):
    overlap, recording = overlap % size, np.arange(2 * (size + extra) * 3).reshape(2, -1, 3)
    rows = cut("x", recording, (2, size, 3), StreamConfig(overlap=overlap)).rows
    starts = range(0, extra + size - overlap, size - overlap)
    recording = np.pad(recording, [(0, 0), (0, size), (0, 0)])
    assert rows.tolist() == [recording[:, start : start + size].tolist() for start in starts]


@given(start=st.integers(0, 1), stop=st.integers(1, 500))
def test_spans_hold_each_step_once(start, stop):
    assert [step for span in spans(start, stop) for step in span] == list(range(start, stop))
