"""Real exports, against the library that they are written for."""

import pytest

from orchestra._protocol.programs import PROMPT, TOKENS
from rig import exports, genai_forms
from rig.stepping import traced

pytestmark = pytest.mark.slow

# It is longer than the window, its buffer and a chunk.
STORY = "The lighthouse keeper climbed the stairs each evening, lit the lamp, and wrote down every ship. " * 3
STORY += "One night, during the worst storm of the winter, he saw a small"


@pytest.mark.parametrize("form", genai_forms.SMOLLM2)
def test_smollm2_generates_the_tokens_that_onnxruntime_genai_does(draft, form):
    folder = genai_forms.SMOLLM2[form]()
    feed, trace = traced(draft(folder, generate={"prompt": STORY, "new_tokens": 20}))
    assert feed[PROMPT].shape[1] > 64
    assert trace[TOKENS][:, 0].tolist() == genai_forms.generated(folder, feed[PROMPT][0].tolist(), 20)


def test_the_builders_whisper_generates_as_optimums_does(draft):
    found = []
    for folder, name in (
        (genai_forms.whisper(), "audio_features"),
        (exports.optimum_export("whisper-tiny"), "input_features"),
    ):
        feed, trace = traced(draft(folder, generate={"new_tokens": 4}, inputs={name: {"value": -0.5}}))
        found.append((feed[PROMPT].tolist(), trace[TOKENS].tolist()))
    assert found[0] == found[1]
