"""Planning a model's inputs, and running them, in the test's own process."""

import numpy as np
import onnx
import onnxruntime
import pytest

from orchestra._base.findings import RefusedError
from orchestra._config.schema import SessionConfig
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.values import make_feed


def plan(model, implied=None, **keys):
    return plan_inputs(model, SessionConfig(model="m", **keys), implied or {})


def feed(model, seed=0, **keys):
    return make_feed(model, plan(model, **keys), 0, seed)


def refused(model, **keys):
    with pytest.raises(RefusedError) as caught:
        plan(model, **keys)
    return caught.value


def run(model, values):
    return onnxruntime.InferenceSession(model.info.path, providers=["CPUExecutionProvider"]).run(None, values)


def valid_feed(model, **keys):
    """The first feed, once the runtime has taken it."""
    values = feed(model, **keys)
    run(model, values)
    return values


def said(model, **keys):
    return "\n".join(finding.message for finding in plan(model, **keys).assumptions)


def weights(**arrays):
    """A tuple stands for noise of that shape."""
    random = np.random.default_rng(0)
    return [
        onnx.numpy_helper.from_array(
            random.uniform(-0.1, 0.1, value).astype("f") if isinstance(value, tuple) else np.asarray(value),
            name,
        )
        for name, value in arrays.items()
    ]
