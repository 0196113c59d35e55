"""The user's own preprocessing: `preprocess = "file.py:function"`."""

from __future__ import annotations

import functools
import runpy
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import RefusedError, refusal, suggest
from orchestra._data.convert import numpy_type
from orchestra._data.sample import Arrays, Sample
from orchestra._data.stored import reading
from orchestra.plugin import Tensor


def load_function(spec: str, key: str) -> Callable[..., Any]:
    """Run the file of "file.py:function", which may import its neighbours, and give the function."""
    file, _, name = spec.rpartition(":")
    with reading(Path(file), key):
        folder, changed = str(Path(file).parent), Path(file).stat().st_mtime_ns
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        names = _run(file, changed)
    except (Exception, SystemExit) as error:
        raise refusal("bad_preprocess", f"{file} raised {type(error).__name__}: {error}", key=key) from error
    functions: dict[str, Callable[..., Any]] = {n: value for n, value in names.items() if callable(value)}
    if name not in functions:
        message = f'{file} has no function named "{name}"'
        raise refusal("bad_preprocess", message, key=key, hint=suggest(name, functions))
    return functions[name]


@functools.cache
def _run(file: str, changed_ns: int) -> dict[str, Any]:
    """A session is planned several times, and the file may load something large."""
    return runpy.run_path(file)


class FunctionPreprocessor:
    """The function takes a file's path, a text or a pair of them, and gives an array, or arrays by name."""

    def __init__(self, spec: str, inputs: Sequence[Tensor]) -> None:
        self._function = load_function(spec, "preprocess")
        self._inputs = {tensor.name: tensor for tensor in inputs}
        self._name = Path(spec).name
        self._lock = threading.Lock()  # Nothing says that the function is safe in threads.
        self.description = f"preprocessed by {self._name}"

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        made = [self._make(sample) for sample in samples]
        if len(made) == 1:
            return made[0]
        if len({repr([(name, array.shape) for name, array in each.items()]) for each in made}) > 1:
            raise self._refusal(samples[0], "gave shapes that differ within a batch")
        return {name: np.concatenate([each[name] for each in made]) for name in made[0]}

    def _make(self, sample: Sample) -> Arrays:
        texts = [text for text in (sample.text, sample.text_pair) if text is not None]
        try:
            with self._lock:
                made = self._function(*(texts or [str(sample.file)]))
        except (Exception, SystemExit) as error:
            raise self._refusal(sample, f"raised {type(error).__name__}: {error}") from error
        if not isinstance(made, Mapping):
            if len(self._inputs) > 1:
                raise self._refusal(sample, f"must give a dict with the keys {', '.join(self._inputs)}")
            made = dict.fromkeys(self._inputs, made)
        if not made or made.keys() - self._inputs.keys():
            raise self._refusal(sample, f"gave {list(made)}, and the model takes {list(self._inputs)}")
        return {name: self._fitted(sample, self._inputs[name], value) for name, value in made.items()}

    def _fitted(self, sample: Sample, tensor: Tensor, value: Any) -> NDArray[Any]:
        """Add a missing batch axis, and narrow numbers to the input's type."""
        try:
            array = np.asarray(value)
            if tensor.dtype != "string":
                array = array.astype(numpy_type(tensor.dtype), casting="same_kind")
        except (TypeError, ValueError, RuntimeError) as error:
            raise self._refusal(sample, f'gave no array of {tensor.dtype} for "{tensor.name}"') from error
        return array[None] if array.ndim + 1 == len(tensor.shape or ()) else array

    def _refusal(self, sample: Sample, problem: str) -> RefusedError:
        return refusal("bad_preprocess", f"on {sample.name}, {self._name} {problem}", key="preprocess")
