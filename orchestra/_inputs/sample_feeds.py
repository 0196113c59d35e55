"""Every input of a model for any one sample, for work that goes through all of the data."""

from __future__ import annotations

import threading

from orchestra._config.schema import SessionConfig
from orchestra._data.convert import from_numpy
from orchestra._data.samples import Samples
from orchestra._graph.model import Model
from orchestra._inputs.data import as_set
from orchestra._inputs.plan import Planner
from orchestra._inputs.values import make_feed
from orchestra._protocol.tensors import Value

_MOST_SHAPES_KEPT = 256


class SampleFeeds:
    """The inputs that samples do not give are set by `inputs`, or derived as in any other run."""

    def __init__(self, model: Model, config: SessionConfig, samples: Samples) -> None:
        own = {size for tensor in model.info.inputs for size in tensor.shape or ()}
        dims = {name: size for name, size in config.dims.items() if isinstance(size, int) and name in own}
        tables = {name: table for name, table in config.inputs.items() if name in model.types}
        self._config = config.model_copy(update={"dims": dims, "inputs": tables})
        self._model, self._samples = model, samples
        self._others: dict[str, dict[str, Value]] = {}
        self._lock = threading.Lock()

    def __call__(self, *indices: int) -> dict[str, Value]:
        """Give a feed, as `Samples.inputs` does. Several threads may call this at once."""
        arrays = self._samples.arrays(*indices)
        given = {name: from_numpy(array) for name, array in arrays.items()}
        if len(given) == len(self._model.info.inputs):
            return given
        shapes = repr([(name, array.shape) for name, array in arrays.items()])
        with self._lock:
            if shapes not in self._others:
                if len(self._others) == _MOST_SHAPES_KEPT:
                    self._others.clear()
                one = as_set(arrays, self._samples[indices[0]].file)
                plan = Planner(self._model, self._config, {}, one).plan({}, only_first=True)
                feed = make_feed(self._model, plan, 0, seed=0)
                self._others[shapes] = {name: value for name, value in feed.items() if name not in given}
            return self._others[shapes] | given
