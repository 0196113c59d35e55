"""Generating until a decoder says that it has finished."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from orchestra._protocol.programs import TOKENS
from orchestra._runtime.programs import Stepper


def tokens_until(stepper: Stepper, feed: Mapping[str, Any], ends: Collection[int]) -> dict[str, Any]:
    """Give the first row's tokens up to one of `ends`, as a batch of one."""
    tokens = []
    for step in stepper.steps(feed):
        if (token := int(step[TOKENS][0])) in ends:
            break
        tokens.append(token)
    return {TOKENS: np.array([tokens], np.int64)}
