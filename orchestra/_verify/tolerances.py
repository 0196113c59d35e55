"""The limits that are given rather than measured: the user's, and those for recorded outputs and integers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol.answers import Tolerance
from orchestra._reference.noise import is_whole, layout, sample, wide
from orchestra.plugin import Precision


class _Partner(NamedTuple):
    """What goes with an `rtol` or an `atol` that is set alone."""

    rtol: float
    atol_share: float
    """Of the output's typical size: rounding errors scale with what was summed, not with each result."""
    tail: float = 1.0
    """The size used may rise to this multiple of the typical one, as far as the output's peak does."""


_PARTNERS: dict[Precision, _Partner] = {
    "fp32": _Partner(1e-3, 1e-3, tail=5.0),
    "tf32": _Partner(1e-2, 2e-2),
    "fp16": _Partner(1e-2, 5e-2),
    "bf16": _Partner(5e-2, 2e-1),
    "quantised": _Partner(1e-1, 1.0, tail=6.0),
}
_RECORDED_RTOL = 1e-3
_LEAST_ATOL = 1e-5
_TYPICAL_PERCENTILE = 75


def holds_steps(dtype: np.dtype[Any], precision: Precision) -> bool:
    """Tell whether integers of this type are quantised numbers, rather than indices or counts."""
    return precision == "quantised" and dtype.kind in "iu" and dtype.itemsize <= 2


def given_limits(
    expected: NDArray[Any], tolerance: Tolerance, precision: Precision, recorded: bool
) -> Tolerance | None:
    """Give the limits in full, or None if they are to be measured. `atol` is None if no element has one."""
    by_element = tolerance.rtol is not None or tolerance.atol is not None
    if tolerance != Tolerance() and not by_element:
        return tolerance
    if is_whole(expected.dtype) and not (holds_steps(expected.dtype, precision) and expected.itemsize == 1):
        rtol, atol = 0.0, 0.0
        if holds_steps(expected.dtype, precision) and not (by_element or recorded):
            return None
    elif recorded:
        rtol, atol = _RECORDED_RTOL, _LEAST_ATOL
    elif not by_element:
        return None
    elif is_whole(expected.dtype):
        rtol, atol = 0.0, max(1.0, 0.05 * float(np.abs(wide(sample(expected))).max(initial=0)))
    else:
        rtol, atol = _PARTNERS[precision].rtol, _partner_atol(expected, _PARTNERS[precision])
    return Tolerance(
        rtol=rtol if tolerance.rtol is None else tolerance.rtol,
        atol=atol if tolerance.atol is None else tolerance.atol,
        cosine=tolerance.cosine,
    )


def _partner_atol(expected: NDArray[Any], partner: _Partner) -> float:
    values = wide(sample(expected))
    sizes = np.abs(values[np.isfinite(values) & (values != 0) & (values.real >= layout(expected).fill_below)])
    if not sizes.size:
        return _LEAST_ATOL
    scale = min(partner.tail * float(np.percentile(sizes, _TYPICAL_PERCENTILE)), float(sizes.max()))
    return max(_LEAST_ATOL, partner.atol_share * scale)
