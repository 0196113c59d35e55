"""Running a planned program in the test's own process."""

import numpy as np
import onnxruntime as ort

from orchestra._protocol.programs import PROMPT, TOKENS
from orchestra._runtime.calls import LoadedCall
from orchestra._runtime.programs import Stepper, zeros
from orchestra._runtime.values import read_host_value


def session(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(str(path), options)


def traced(drafted, forced=None):
    """The feed and the trace of a second request, so that the first has left something behind."""
    stages = {
        part: LoadedCall(session=session(model.info.path), run_options=ort.RunOptions())
        for part, model in drafted.models.items()
    }
    shared = {s.name: zeros(s) for s in drafted.program.states.values() if s.update == "shared"}
    stepper = Stepper(drafted.program, stages, shared)
    stepper.trace(drafted.make_feed(0, 1), None, read_host_value)
    feed = drafted.make_feed(0, 0)
    return feed, stepper.trace(feed, forced, read_host_value)


def in_one_call(path, prompt, tokens):
    """The logits of each step, from one call on the whole text."""
    ids = np.concatenate([prompt, tokens[:-1].T], axis=1)
    known = {"input_ids": ids, "ids": ids, "attention_mask": np.ones_like(ids), "mask": np.ones_like(ids)}
    known["position_ids"] = np.cumsum(np.ones_like(ids), axis=1) - 1
    live = session(path)
    feed = {
        i.name: known[i.name] if i.name in known else np.zeros((len(ids), i.shape[1], 0, 16), np.float32)
        for i in live.get_inputs()
    }
    return live.run(None, feed)[0][:, -len(tokens) :].swapaxes(0, 1)


def assert_generates_as(drafted, path):
    feed, trace = traced(drafted)
    expected = in_one_call(path, feed[PROMPT], trace[TOKENS])
    np.testing.assert_allclose(trace[drafted.program.answers[0]], expected, atol=1e-4)
    assert trace[TOKENS].tolist() == expected.argmax(-1).tolist()
