"""Where a conversion loses its accuracy."""

from __future__ import annotations

from collections.abc import Sequence

from orchestra._result.outputs import Layer

_EXACT_DB = 100.0


def added_noise(layer: Layer) -> float:
    """Give the error's power that a layer adds, as a share of its signal's."""
    if layer.added_db is not None:
        return float(10 ** (-layer.added_db / 10)) if layer.added_db < _EXACT_DB else 0.0
    return float(10 ** (-layer.snr_db / 10) - 10 ** (-layer.snr_before_db / 10))


def worst_layers(layers: Sequence[Layer], count: int) -> list[Layer]:
    """Give the layers that add the most error, the worst first."""
    losing = [layer for layer in layers if layer.snr_db < _EXACT_DB and added_noise(layer) > 0]
    return sorted(losing, key=added_noise, reverse=True)[:count]


def decibels(snr_db: float) -> str:
    return "exact" if snr_db >= _EXACT_DB else f"{snr_db:z.1f} dB"
