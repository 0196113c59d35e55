"""The ranges of a float model's tensors on real samples, from the runtime's own calibrators."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime.quantization import CalibrationMethod, create_calibrator

Arrays = Mapping[str, Any]

_PERCENTILE = 99.999
_SAMPLES_FOR_SPREADS = 4


class _OneFeed:
    """A calibrator holds every tensor of all that it is given at once, so it gets one sample at a time."""

    def __init__(self, feed: Arrays) -> None:
        self._left = [dict(feed)]

    def get_next(self) -> Arrays | None:
        return self._left.pop() if self._left else None


class Calibration:
    def __init__(self, model: Path, feeds: Callable[[], Iterator[Arrays]]) -> None:
        self._model, self._feeds = model, feeds

    @cached_property
    def extremes(self) -> Any:
        return self._ranges(self._calibrator(CalibrationMethod.MinMax))

    @cached_property
    def without_outliers(self) -> Any:
        calibrator = self._calibrator(CalibrationMethod.Percentile)
        ranges = self._ranges(calibrator)
        # A model's answer often lies in its outliers, as the best of a thousand classes does.
        for name in ranges.keys() & calibrator.model_original_outputs:
            ranges[name] = self.extremes[name]
        return ranges

    def coarsest_first(self) -> list[str]:
        """Order the tensors by their range over their deviation, which is what rounding costs each."""
        calibrator = self._calibrator(CalibrationMethod.Percentile)  # Its session gives every tensor.
        names = [each.name for each in calibrator.infer_session.get_outputs()]
        variances = {name: 0.0 for name in names if name in self.extremes}
        for _, feed in zip(range(_SAMPLES_FOR_SPREADS), self._feeds(), strict=False):
            values = calibrator.infer_session.run(list(variances), dict(feed))
            for name, value in zip(variances, values, strict=True):
                variances[name] += float(np.var(value, dtype=np.float64)) if value.size else 0.0

        def coarseness(name: str) -> float:
            lowest, highest = (float(np.ravel(each)[0]) for each in self.extremes[name].range_value)
            return (max(highest, 0) - min(lowest, 0)) ** 2 / variances[name]

        return sorted((name for name in variances if variances[name] > 0), key=coarseness, reverse=True)

    def _calibrator(self, method: Any) -> Any:
        path = self._model.with_name("calibrating.onnx")
        calibrator = create_calibrator(
            self._model,
            augmented_model_path=str(path),
            calibrate_method=method,
            extra_options={"percentile": _PERCENTILE},
        )
        path.unlink()
        return calibrator

    def _ranges(self, calibrator: Any) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):  # It prints a line for each sample.
            for feed in self._feeds():
                calibrator.collect_data(_OneFeed(feed))
            return calibrator.compute_data()
